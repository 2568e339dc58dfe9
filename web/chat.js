// A chat, as plain data. Its turns form a tree: editing or regenerating adds a branch, and removes
// nothing. So two copies of a chat, from two tabs or from a file, merge without loss.
//
// A place is one answer of one turn, "ID/INDEX", or "" for the start. Each turn follows a place, its
// `parent`, and stands after that turn in `turns`. The chat's `tip` is where it goes on.
//
// A question is { text, images }. A turn has them as `question` and, if there are any, `images`. Its
// versions share the images' objects, which the browser then stores once.

const TITLE_LENGTH = 80;

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const placeOf = (turn, index) => `${turn.id}/${index}`;

export const newChat = () => ({ id: newId(), title: "", renamed: 0, updated: 0, tip: "", turns: [] });

export const questionOf = (turn) => ({ text: turn.question, images: turn.images ?? [] });

// Only the tab that asked changes a turn, and it raises `revision` each time.
export function addTurn(chat, parent, { text, images }, model, count) {
  const answers = Array.from({ length: count }, () => ({ content: "", reasoning: "", ending: "" }));
  const turn = { id: newId(), parent, created: Date.now(), revision: 0, question: text, model, answers, note: "" };
  if (images.length) turn.images = images;
  if (!chat.turns.length) {
    const title = text || images[0].name;
    chat.title = [...title.slice(0, 4 * TITLE_LENGTH).replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("");
  }
  chat.turns.push(turn);
  chat.tip = placeOf(turn, 0);
  chat.updated = turn.created;
  return turn;
}

export const hasBegun = (turn) => turn.answers.some((each) => each.content || each.reasoning || each.ending);

// The turns that lead to a place, each with the index of the answer that was picked.
export function pathTo(chat, place) {
  const path = [];
  for (const turn of [...chat.turns].reverse()) {
    const [id, picked] = place.split("/");
    if (turn.id !== id) continue;
    path.push({ turn, picked: Number(picked) });
    place = turn.parent;
  }
  return path.reverse();
}

// Most models were trained with the images before the words.
export function messageOf({ text, images }) {
  const parts = images.map(({ url }) => ({ type: "image_url", image_url: { url } }));
  if (text) parts.push({ type: "text", text });
  return { role: "user", content: images.length ? parts : text };
}

export const messagesTo = (chat, place) =>
  pathTo(chat, place).flatMap(({ turn, picked }) => [
    messageOf(questionOf(turn)),
    { role: "assistant", content: turn.answers[picked].content },
  ]);

export const versionsOf = (chat, turn) =>
  chat.turns.filter(({ parent }) => parent === turn.parent).sort((a, b) => a.created - b.created);

// Moves the tip to the last turn that follows from any of these places, or else to the first place.
export function goTo(chat, ...places) {
  const reached = new Set(places);
  chat.tip = places[0];
  for (const turn of chat.turns) {
    if (!reached.has(turn.parent)) continue;
    turn.answers.forEach((_, index) => reached.add(placeOf(turn, index)));
    chat.tip = placeOf(turn, 0);
  }
}

export function merge(chat, other) {
  const known = new Map(chat.turns.map((turn) => [turn.id, turn]));
  for (const turn of other.turns) {
    if (!known.has(turn.id)) chat.turns.push(turn);
    else if (turn.revision > known.get(turn.id).revision) Object.assign(known.get(turn.id), turn);
  }
  if (other.renamed > chat.renamed) Object.assign(chat, { title: other.title, renamed: other.renamed });
  chat.updated = Math.max(chat.updated, other.updated);
  goTo(chat, chat.tip);
}

// A turn of which nothing has come may yet be taken back, and a merge could not remove it.
export function storedForm(chat) {
  const waiting = pathTo(chat, chat.tip).find(({ turn }) => !hasBegun(turn));
  return { ...chat, tip: waiting?.turn.parent ?? chat.tip, turns: chat.turns.filter(hasBegun) };
}

const hasFields = (value, texts, numbers = []) =>
  texts.every((name) => typeof value?.[name] === "string") &&
  numbers.every((name) => Number.isFinite(value[name]));
const isId = (text) => /^\w+$/.test(text);
// A chat from a file must not make the page or the server fetch anything.
const isImage = (image) => hasFields(image, ["name", "url"]) && /^data:image\/\w+;base64,[\w+/=]*$/.test(image.url);
const isTurn = (turn) =>
  hasFields(turn, ["id", "parent", "question", "model", "note"], ["created", "revision"]) &&
  isId(turn.id) &&
  (turn.images === undefined || (Array.isArray(turn.images) && turn.images.every(isImage))) &&
  Array.isArray(turn.answers) &&
  turn.answers.every((answer) => hasFields(answer, ["content", "reasoning", "ending"])) &&
  hasBegun(turn);

// For what comes from the store or from a file.
export function isChat(chat) {
  if (!hasFields(chat, ["id", "title", "tip"], ["renamed", "updated"])) return false;
  if (!isId(chat.id) || !Array.isArray(chat.turns)) return false;
  const places = new Set([""]);
  for (const turn of chat.turns) {
    if (!isTurn(turn) || !places.has(turn.parent) || places.has(placeOf(turn, 0))) return false;
    turn.answers.forEach((_, index) => places.add(placeOf(turn, index)));
  }
  return places.has(chat.tip);
}

// Each pattern must be somewhere in the chat.
export const matches = (chat, patterns) =>
  patterns.every(
    (pattern) =>
      pattern.test(chat.title) ||
      chat.turns.some((turn) => pattern.test(turn.question) || turn.answers.some((each) => pattern.test(each.content))),
  );

export function asMarkdown(chat) {
  const turns = pathTo(chat, chat.tip).map(({ turn, picked }) => {
    const images = questionOf(turn).images.map(({ url }) => `![](${url})\n\n`).join("");
    return `## You\n\n${images}${turn.question}\n\n## ${turn.model || "Answer"}\n\n${turn.answers[picked].content}\n`;
  });
  return [`# ${chat.title}\n`, ...turns].join("\n");
}
