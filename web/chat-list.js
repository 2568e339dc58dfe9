// The list of saved chats: searching, renaming, deleting, exporting and importing.
import { isAnswering, stop } from "./answering.js";
import { asMarkdown, isChat, matches, storedForm } from "./chat.js";
import { button, byId, download, element, setText, showDialog } from "./dom.js";
import * as store from "./store.js";

const PAGE_ROWS = 100;
const DAY_MS = 24 * 60 * 60 * 1000;
const FILE_FORMAT = "plait-chats-1";

const [list, search] = [byId("chat-list"), byId("search")];
let rows = PAGE_ROWS;
let drawn = "";

// On a phone the conversation is out of sight, so the list has its own place for messages.
const tell = (text) => setText(byId("list-note"), text);

function periodOf(time) {
  const days = Math.ceil((new Date().setHours(0, 0, 0, 0) - time) / DAY_MS);
  return days <= 0 ? "Today" : days === 1 ? "Yesterday" : days <= 7 ? "Last 7 days" : "Older";
}

async function remove(chat) {
  stop(chat);
  const hash = location.hash;
  if (!(await store.remove(chat))) return tell("The browser did not delete the chat. Try again.");
  if (hash === `#${chat.id}`) location.replace("#");
  const undo = button("Undo", async () => {
    byId("undo").replaceChildren();
    await store.restore([chat]);
    location.hash = chat.id;
  });
  byId("undo").replaceChildren(element("span", {}, `Deleted “${chat.title}”`), undo);
  undo.focus();
}

async function showOptions(chat) {
  const title = Object.assign(byId("title"), { value: chat.title });
  const closed = showDialog(byId("chat-dialog"));
  title.select();
  const choice = await closed;
  if (choice === "delete") return remove(chat);
  if (choice === "export") download(`${chat.title.replace(/[^\p{L}\p{N} ]/gu, "").trim() || "chat"}.md`, asMarkdown(chat));
  if (choice === "rename" && title.value.trim()) {
    store.save(Object.assign(chat, { title: title.value.trim(), renamed: Date.now() }));
  }
}

function row({ id, title, isOpen, isBusy }) {
  const link = element("a", { id: `open-${id}`, href: `#${id}`, title, ariaCurrent: isOpen ? "page" : null }, title);
  const options = button("⋯", () => showOptions(store.chats.get(id)), {
    id: `options-${id}`,
    ariaLabel: `Options for ${title}`,
  });
  return element("li", { className: isBusy ? "busy" : "" }, link, options);
}

function drawList() {
  const words = search.value.match(/\S+/g) ?? [];
  const patterns = words.map((word) => new RegExp(word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i"));
  const found = [...store.chats.values()].filter((chat) => matches(chat, patterns));
  const shown = found
    .sort((a, b) => b.updated - a.updated)
    .slice(0, rows)
    .map((chat) => ({
      id: chat.id,
      title: chat.title,
      period: periodOf(chat.updated),
      isOpen: location.hash === `#${chat.id}`,
      isBusy: isAnswering(chat),
    }));
  byId("more-chats").hidden = found.length <= rows;
  setText(byId("no-chats"), found.length ? "" : words.length ? "No chat has those words." : "Chats are saved in this browser.");
  if (drawn === (drawn = JSON.stringify(shown))) return;

  const focused = list.contains(document.activeElement) && document.activeElement.id;
  const group = (period) => [
    element("h3", {}, period),
    element("ul", {}, shown.filter((chat) => chat.period === period).map(row)),
  ];
  list.replaceChildren(...[...new Set(shown.map(({ period }) => period))].flatMap(group));
  if (focused) byId(focused)?.focus();
}

export function drawChats() {
  drawList();
  byId("unsaved").hidden = !store.unsaved.size;
  byId("damaged").hidden = !store.damaged.size;
  setText(byId("damaged").firstElementChild, `Saved chats that are damaged: ${store.damaged.size}. An export has what is left of them.`);
}

function exportAll() {
  const file = { format: FILE_FORMAT, chats: [...store.chats.values()].map(storedForm), damaged: [...store.damaged.values()] };
  download(`plait-chats-${new Date().toISOString().slice(0, 10)}.json`, JSON.stringify(file));
}

async function importFile(file) {
  const content = await file.text().then(JSON.parse).catch(() => null);
  if (content?.format !== FILE_FORMAT || !Array.isArray(content.chats)) {
    return tell(`${file.name} is not a whole file from “Export all”, so nothing was imported.`);
  }
  const whole = content.chats.filter(isChat);
  await store.restore(whole.filter((chat) => chat.turns.length));
  const lost = content.chats.length - whole.length;
  tell(`Chats imported: ${whole.length}.${lost ? ` Damaged, and left out: ${lost}.` : ""}`);
}

search.oninput = () => {
  rows = PAGE_ROWS;
  drawList();
};
byId("more-chats").onclick = () => {
  rows += PAGE_ROWS;
  drawList();
};
for (const each of document.querySelectorAll(".export-all")) each.onclick = exportAll;
byId("remove-damaged").onclick = () => confirm("Delete the damaged chats for good?") && store.removeDamaged();
byId("import").onclick = () => byId("import-file").click();
byId("import-file").onchange = async ({ target }) => {
  if (target.files[0]) await importFile(target.files[0]);
  target.value = "";
};
