// A chat, as plain data. Its turns form a tree: editing or regenerating adds a branch, and removes
// nothing. So two copies of a chat, from two tabs or from a file, merge without loss.
//
// A place is one answer of one turn, "ID/INDEX", or "" for the start. Each turn follows a place, its
// `parent`, and stands after that turn in `turns`. The chat's `tip` is where it goes on.

const TITLE_LENGTH = 80;

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

export const placeOf = (turn, index) => `${turn.id}/${index}`;

export const newChat = () => ({ id: newId(), title: "", renamed: 0, updated: 0, tip: "", turns: [] });

// Only the tab that asked changes a turn, and it raises `revision` each time.
export function addTurn(chat, parent, question, model, count) {
  const answers = Array.from({ length: count }, () => ({ content: "", reasoning: "", ending: "" }));
  const turn = { id: newId(), parent, created: Date.now(), revision: 0, question, model, answers, note: "" };
  if (!chat.turns.length) {
    chat.title = [...question.slice(0, 4 * TITLE_LENGTH).replace(/\s+/g, " ")].slice(0, TITLE_LENGTH).join("");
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

export const messagesTo = (chat, place) =>
  pathTo(chat, place).flatMap(({ turn, picked }) => [
    { role: "user", content: turn.question },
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
const isTurn = (turn) =>
  hasFields(turn, ["id", "parent", "question", "model", "note"], ["created", "revision"]) &&
  isId(turn.id) &&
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
  const turns = pathTo(chat, chat.tip).map(
    ({ turn, picked }) => `## You\n\n${turn.question}\n\n## ${turn.model || "Answer"}\n\n${turn.answers[picked].content}\n`,
  );
  return [`# ${chat.title}\n`, ...turns].join("\n");
}
