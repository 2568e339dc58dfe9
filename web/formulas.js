// Finds formulas in Markdown, and has KaTeX set them. It runs in the worker.
import { katex } from "./libraries.js";
import { piecesOf, tree, treesOf } from "./tree.js";

const MAX_LENGTH = 8000;
const MAX_LINES = 200;
const MAX_EMS = 20; // The largest size that a formula may ask for.

const CLOSERS = { $$: "$$", $: "$", "\\(": "\\)", "\\[": "\\]" };
const ENVIRONMENT = /^\\begin\{((?:equation|align|alignat|gather)\*?|aligned|array|cases|[bpvBV]?matrix)\}/;
// A few macros can expand to gigabytes. Models only ever define the spacing of a table's rows.
const DEFINITION = /\\([gex]?def|let|futurelet|(re)?newcommand|providecommand)(?![a-zA-Z])(?!\{?\\arraystretch\}?\{[\d.]+\})/;

const looksLikeMath = (text) => /[\\^_=<>+(]|^\s*[a-zA-Z]\s*$/.test(text);

// What cannot be set is shown as its source.
export function formula(source, isDisplayed, room) {
  try {
    if (room.elements > 0 && source.length <= MAX_LENGTH && !DEFINITION.test(source)) {
      const settings = { displayMode: isDisplayed, maxSize: MAX_EMS, strict: "ignore", trust: false };
      const parts = treesOf(katex.renderToString(source, settings), room);
      return tree("span", { class: isDisplayed ? "formula displayed" : "formula" }, parts);
    }
  } catch {
    // It is unfinished, wrong or too large.
  }
  return tree("code", { class: isDisplayed ? "tex displayed" : "tex" }, piecesOf(source.trim()));
}

// The first closer that no backslash escapes, or -1.
function findCloser(text, closer, from) {
  for (let at = from; at < Math.min(text.length, from + MAX_LENGTH); at += text[at] === "\\" ? 2 : 1) {
    if (text.startsWith(closer, at)) return at;
  }
  return -1;
}

// Single dollars are also money ("$5 and $10", "5 $ or 10 $") and variables ("$HOME/$USER").
function isBetweenDollars(before, source, after) {
  if (/\w$/.test(before) || (/^[\w{]/.test(after) && !/^(th|s)\b/.test(after)) || /[`\n]/.test(source)) return false;
  const [isOpenPadded, isClosePadded] = [/^\s/.test(source), /\s$/.test(source)];
  if (!isOpenPadded && !isClosePadded) return true;
  return isOpenPadded && isClosePadded && !/\d $/.test(before) && (looksLikeMath(source) || /^ [\d.-]+ $/.test(source));
}

function inlineRule(state, isSilent) {
  const { src, pos } = state;
  const opener = Object.keys(CLOSERS).find((each) => src.startsWith(each, pos));
  if (!opener) return false;
  const close = findCloser(src, CLOSERS[opener], pos + opener.length);
  const [source, end] = [src.slice(pos + opener.length, close), close + opener.length];
  if (close < 0 || end > state.posMax || !source.trim()) return false;
  if (opener === "$" && !isBetweenDollars(src.slice(Math.max(0, pos - 2), pos), source, src.slice(end, end + 3))) return false;
  if (opener === "\\[" && !looksLikeMath(source)) return false; // Markdown escapes brackets so.
  if (!isSilent) {
    const isDisplayed = opener === "$$" || opener === "\\[";
    Object.assign(state.push("formula", "", 0), { content: source, meta: { isDisplayed } });
  }
  state.pos = end;
  return true;
}

// A formula on lines of its own, where "- x" starts no list and "=" underlines no heading.
function blockRule(state, first, last, isSilent) {
  const lineAt = (line) => state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]).trimEnd();
  const opening = lineAt(first);
  const environment = ENVIRONMENT.exec(opening);
  const opener = environment ? "" : ["$$", "\\["].find((each) => opening.startsWith(each));
  if (opener === undefined || state.sCount[first] - state.blkIndent >= 4) return false;
  const closer = environment ? `\\end{${environment[1]}}` : CLOSERS[opener];

  const lines = [];
  for (let line = first; line < Math.min(last, first + MAX_LINES); ++line) {
    const text = line === first ? opening.slice(opener.length) : lineAt(line);
    if (/^(```|~~~)/.test(text) || (line > first && !text && lines[0] && !environment)) return false;
    const close = findCloser(text, closer, 0);
    lines.push(close < 0 || environment ? text : text.slice(0, close));
    if (close < 0) continue;
    if (close + closer.length < text.length || (line === first && opener === "\\[")) return false;
    if (!isSilent) {
      const token = state.push("formula", "", 0);
      Object.assign(token, { content: lines.join("\n"), meta: { isDisplayed: true }, map: [first, line + 1] });
      state.line = line + 1;
    }
    return true;
  }
  return false;
}

export function addFormulas(parser) {
  parser.inline.ruler.before("escape", "formula", inlineRule);
  parser.block.ruler.before("table", "formula", blockRule, { alt: ["paragraph", "reference", "blockquote", "list"] });
}
