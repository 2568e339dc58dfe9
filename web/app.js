// Starts the page, and shows or hides the panels at its sides.
import { drawChats } from "./chat-list.js";
import { connect, isConnected } from "./connection.js";
import { drawConversation, openChat } from "./conversation.js";
import { byId, fitToText } from "./dom.js";
import { runPlots } from "./plots.js";
import { inBrowser } from "./storage.js";
import * as store from "./store.js";

// On a narrow screen a panel takes the conversation's place. style.css has the same width.
const narrow = matchMedia("(max-width: 56rem)");
const roomForBoth = matchMedia("(min-width: 72rem)");
const PANELS = ["chats", "panel"];

function showPanel(name, isShown) {
  const other = PANELS.find((each) => each !== name);
  if (isShown && !roomForBoth.matches) showPanel(other, false);
  byId(name).hidden = !isShown;
  byId(`toggle-${name}`).ariaExpanded = String(isShown);
  fitToText(byId("message"));
}

function arrangePanels() {
  showPanel("panel", roomForBoth.matches && inBrowser.load("shows-panel") !== false);
  showPanel("chats", !narrow.matches && inBrowser.load("shows-chats") !== false);
}

function showConversation() {
  if (narrow.matches) arrangePanels();
}

function navigate() {
  openChat();
  drawChats();
}

for (const name of PANELS) {
  byId(`toggle-${name}`).onclick = () => {
    showPanel(name, byId(name).hidden);
    if (!narrow.matches) inBrowser.save(`shows-${name}`, !byId(name).hidden);
  };
}
narrow.onchange = roomForBoth.onchange = arrangePanels;
arrangePanels();

byId("new-chat").onclick = () => {
  if (location.hash) history.pushState(null, "", location.pathname + location.search);
  showConversation();
  navigate();
  byId("message").focus();
};
byId("chat-list").onclick = ({ target }) => {
  if (target.closest("a")) showConversation();
};
byId("skip").onclick = () => {
  showConversation();
  byId("message").focus();
};
window.onhashchange = navigate;
window.onbeforeunload = (event) => {
  if (store.unsaved.size) event.preventDefault();
};

store.onChange(drawConversation);
store.onChange(drawChats);
store.load().then(navigate);
connect();
runPlots(() => isConnected() && !byId("panel").hidden);
