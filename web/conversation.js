// The chat that is open, which the address names after its "#", and the box that adds to it.
import { answer, isAnswering, stateOf, stop } from "./answering.js";
import { attachedTo, setAttached, showAttached, whenRead } from "./attachments.js";
import { goTo, hasBegun, newChat, pathTo, questionOf, versionsOf } from "./chat.js";
import { preferModel } from "./connection.js";
import { announce, byId, fitToText, showProblem, submitOnEnter } from "./dom.js";
import { inTab } from "./storage.js";
import * as store from "./store.js";
import { turnView } from "./turn.js";

const FOLLOW_PIXELS = 40;
const SPOKEN_LENGTH = 3000;

const [message, scroller] = [byId("message"), byId("scroller")];
const views = [];
let chat = newChat();
let isFollowing = true; // The view stays at the end, until the reader scrolls up.
let scrolledTo = 0;
let frame = 0;

const draftName = (of) => `draft.${of.turns.length ? of.id : ""}`;
const loadDraft = (of) => String(inTab.load(draftName(of)) ?? "");

function showDraft(text) {
  message.value = text;
  fitToText(message);
}

// Puts a message that was not answered before whatever has been typed since.
function returnToDraft(of, question) {
  const isShown = draftName(of) === draftName(chat);
  const text = [question.text, isShown ? message.value : loadDraft(of)].filter(Boolean).join("\n\n");
  inTab.save(draftName(of), text);
  setAttached(draftName(of), [...question.images, ...attachedTo(draftName(of))]);
  if (isShown) showDraft(text);
}

// Gives false if the question was not asked.
function ask(parent, question, onNothing) {
  if (isAnswering(chat)) {
    showProblem("Wait for the answer, or stop it first.");
    return false;
  }
  const asked = chat;
  const onProgress = () => asked === chat && (frame ||= requestAnimationFrame(drawConversation));
  isFollowing = true;
  showProblem("");
  announce("Answering.");
  history.replaceState(null, "", `#${chat.id}`);
  answer(asked, parent, question, { onProgress, onNothing }).then(({ turn, problem }) => {
    if (asked !== chat) return problem && showProblem(`In “${asked.title}”: ${problem}`);
    showProblem(problem);
    if (!problem) announce(hasBegun(turn) ? turn.answers[0].content.slice(0, SPOKEN_LENGTH) : "Stopped.");
  });
  navigator.storage?.persist?.().catch(() => {}); // Else a browser that lacks room may drop the chats.
  return true;
}

function send(question) {
  const asked = chat;
  return ask(chat.tip, question, () => returnToDraft(asked, question));
}

const viewOf = (turn) => views.find((view) => view.turn === turn);

const actions = {
  regenerate(turn) {
    if (ask(turn.parent, questionOf(turn), () => {})) byId("stop").focus();
  },
  edit(turn, question) {
    const asked = chat;
    const isAsked = ask(turn.parent, question, (isLeaving) => {
      drawConversation();
      if (!isLeaving && viewOf(turn)) viewOf(turn).edit(question);
      else returnToDraft(asked, question);
    });
    if (isAsked) byId("stop").focus();
  },
  // Gives the view of the turn that then stands there.
  show(turn, ...places) {
    isFollowing = false;
    goTo(chat, ...places);
    drawConversation();
    store.save(chat);
    return viewOf(turn);
  },
};

export function drawConversation() {
  cancelAnimationFrame(frame);
  frame = 0;
  showAttached(draftName(chat));
  const path = pathTo(chat, chat.tip);
  const changed = views.findIndex((view, at) => view.turn !== path[at]?.turn);
  for (const view of views.splice(changed < 0 ? views.length : changed)) view.node.remove();
  for (const [at, { turn, picked }] of path.entries()) {
    if (!views[at]) byId("turns").append((views[at] = turnView(turn, actions)).node);
    views[at].update(picked, versionsOf(chat, turn), stateOf(chat, turn));
  }

  const isBusy = isAnswering(chat);
  const hadFocus = document.activeElement === byId(isBusy ? "send" : "stop");
  byId("send").hidden = isBusy;
  byId("stop").hidden = !isBusy;
  if (hadFocus) byId(isBusy ? "stop" : "send").focus();
  document.title = chat.turns.length ? `${chat.title} · plait` : "plait";
}

export function openChat() {
  const named = store.chats.get(location.hash.slice(1));
  if (named !== chat && (named || chat.turns.length)) {
    chat = named ?? newChat();
    const model = pathTo(chat, chat.tip).at(-1)?.turn.model;
    if (model) preferModel(model);
    showDraft(loadDraft(chat));
    showProblem("");
    isFollowing = true;
  }
  drawConversation();
}

showDraft(loadDraft(chat));
submitOnEnter(message);
message.oninput = () => {
  fitToText(message);
  inTab.save(draftName(chat), message.value);
};
byId("composer").onsubmit = async (event) => {
  event.preventDefault();
  await whenRead();
  const name = draftName(chat);
  const question = { text: message.value.replace(/^\s*\n/, "").trimEnd(), images: attachedTo(name) };
  if (!(question.text || question.images.length) || !send(question)) return;
  inTab.save(name, null);
  setAttached(name, []);
  showDraft("");
};
for (const example of byId("examples").children) {
  example.onclick = () => send({ text: example.textContent, images: [] }) && byId("stop").focus();
}
byId("stop").onclick = () => stop(chat);
document.addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape" && !target.closest("dialog, .editor, #search")) stop(chat);
});

scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_PIXELS;
  if (isAtEnd || scroller.scrollTop < scrolledTo) isFollowing = isAtEnd;
  scrolledTo = scroller.scrollTop;
};
scroller.onclick = ({ target }) => {
  if (target.closest("summary, .edit")) isFollowing = false;
};
const follower = new ResizeObserver(() => {
  if (!isFollowing) return;
  scroller.scrollTop = scroller.scrollHeight;
  scrolledTo = scroller.scrollTop;
});
for (const box of [scroller, byId("turns")]) follower.observe(box);
