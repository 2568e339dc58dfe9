// Parses Markdown into trees, off the page's thread. markdown-it's HTML renderer is never used: HTML
// stays text and an image becomes a link, so nothing that a model writes can run or be fetched.
import { addFormulas, formula } from "./formulas.js";
import { hljs, MarkdownIt } from "./libraries.js";
import { isSafeLink, piecesOf, plainText, tree, treesOf } from "./tree.js";

// A model that is stuck in a loop can write thousands of anything. What is past a limit stays text.
const MAX_DEPTH = 24;
const MAX_PARAGRAPH_LENGTH = 20_000;
const MAX_HIGHLIGHTED_LENGTH = 100_000;
const MAX_TOKENS = 200_000;
const MAX_ELEMENTS = 200_000; // For formulas and highlighting.
const MAX_IN_BLOCK = 30_000; // Of each of those two. The page draws a block without a pause.

const LANGUAGES = { asm: "x86asm", cuda: "cpp", jsonc: "json", latex: "tex", tsx: "typescript" };
hljs.configure({ hideUpgradeWarningAcceptNoSupportOrSecurityUpdates: true });

const parser = MarkdownIt({ breaks: true, linkify: true, maxNesting: 2 * MAX_DEPTH });
parser.validateLink = isSafeLink;
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // A file name is not a link.
addFormulas(parser);

// markdown-it drops the blocks that lie past its own limit, so this rule makes them paragraphs.
const paragraph = parser.block.ruler.getRules("").at(-1);
parser.block.ruler.before(
  "table",
  "too_deep",
  (state, ...lines) => state.level >= MAX_DEPTH && paragraph(state, ...lines),
);

// It also fills out a table's short rows, so a few kilobytes can ask for millions of cells.
parser.block.State = class extends parser.block.State {
  push(...token) {
    if (this.tokens.length > 2 * MAX_TOKENS) throw new RangeError("Too many blocks.");
    return super.push(...token);
  }
};

parser.core.ruler.before("inline", "prepare_inline", ({ tokens }) => {
  for (const [at, token] of tokens.entries()) {
    if (token.type !== "inline") continue;
    // Before version 12, markdown-it keeps the backslash of an escaped bar in a table cell's code.
    if (/^t[dh]_open$/.test(tokens[at - 1].type)) token.content = token.content.replaceAll("\\|", "|");
    if (token.content.length > MAX_PARAGRAPH_LENGTH) Object.assign(token, { type: "plain", children: null });
  }
});

function highlighted(text, name, room) {
  const language = hljs.getLanguage(name) ? name : Object.hasOwn(LANGUAGES, name) && LANGUAGES[name];
  if (!language || room.elements <= 0 || text.length > MAX_HIGHLIGHTED_LENGTH) return piecesOf(text);
  try {
    return treesOf(hljs.highlight(language, text, true).value, room);
  } catch {
    return [text];
  }
}

function codeBlock(token, room) {
  const text = token.content.replace(/\n$/, "");
  const name = token.info.trim().split(/\s/, 1)[0].slice(0, 40);
  if (name === "math") return formula(text, true, room);
  return tree("figure", {}, [
    tree("figcaption", {}, [tree("span", {}, [name]), tree("button", {}, ["Copy"])]),
    tree("pre", { tabindex: 0 }, [tree("code", {}, highlighted(text, name.toLowerCase(), room))]),
  ]);
}

function openElement(token) {
  const attributes = {};
  for (const name of ["href", "start"]) {
    if (token.attrGet(name) !== null) attributes[name] = token.attrGet(name);
  }
  const alignment = /center|right/.exec(token.attrGet("style") ?? "");
  if (alignment) attributes.class = alignment[0];
  if (token.tag === "a") attributes.title = attributes.href; // A link's text may name another place.
  // A screen reader finds the answer's headings under that of the answer.
  if (/^h\d$/.test(token.tag)) attributes["aria-level"] = 2 + Number(token.tag[1]);
  return tree(token.tag, attributes);
}

function leaves(token, isInLink, room) {
  switch (token.type) {
    case "inline":
      return render(token.children, room);
    case "plain":
      return [tree("span", { class: "plain" }, piecesOf(token.content))];
    case "fence":
    case "code_block":
      return [codeBlock(token, room)];
    case "code_inline":
      return [tree("code", {}, [token.content])];
    case "formula":
      return [formula(token.content, token.meta.isDisplayed, room)];
    case "softbreak":
    case "hardbreak":
    case "hr":
      return [tree(token.tag)];
    case "image": {
      const [href, label] = [token.attrGet("src"), token.content];
      return [isInLink ? label : tree("a", { href, title: href }, [label || href])];
    }
    default:
      return [token.content];
  }
}

// markdown-it's tokens are a flat list, in which `nesting` opens (1) or closes (-1) an element.
function render(tokens, room) {
  const open = [tree("")];
  let depth = 0;
  for (const token of tokens) {
    const { children } = open.at(-1);
    const isTooDeep = Math.max(depth, (depth += token.nesting)) > 2 * MAX_DEPTH;
    if (token.nesting === 0) children.push(...leaves(token, open.some(({ tag }) => tag === "a"), room));
    else if (isTooDeep) children.push(token.markup);
    else if (token.nesting === -1) open.pop();
    else {
      open.push(openElement(token));
      children.push(open.at(-1));
    }
  }
  return open[0].children;
}

// Gives the tokens of each top-level block, and where it starts in the text.
function splitBlocks(text) {
  const lineStarts = [0];
  for (const end of text.matchAll(/\r\n?|\n/g)) lineStarts.push(end.index + end[0].length);
  const blocks = [];
  for (const token of parser.parse(text, {})) {
    if (token.level === 0 && token.nesting >= 0) blocks.push({ start: lineStarts[token.map[0]], tokens: [] });
    blocks.at(-1).tokens.push(token);
  }
  return blocks;
}

// A long address counts as several tokens, since one definition can be used any number of times.
const weightOf = (tokens) =>
  tokens.reduce((sum, { attrs, children }) => sum + 1 + (attrs?.[0][1].length ?? 0) / 100 + weightOf(children ?? []), 0);

function parse(text, isRich) {
  const [sources, blocks] = [splitBlocks(text), []];
  let [tokensLeft, elementsLeft] = [MAX_TOKENS, isRich ? MAX_ELEMENTS : 0];
  for (const [at, { start, tokens }] of sources.entries()) {
    const weight = weightOf(tokens);
    if (weight > MAX_IN_BLOCK) {
      blocks.push(plainText(text.slice(start, sources[at + 1]?.start)));
    } else if ((tokensLeft -= weight) < 0) {
      blocks.push(plainText(text.slice(start)));
      break;
    } else {
      const granted = Math.min(elementsLeft, MAX_IN_BLOCK);
      const room = { elements: granted };
      blocks.push(render(tokens, room)[0]);
      elementsLeft -= granted - room.elements;
    }
  }
  // More text may join the last block to the one before it, as "2" and then "2." does to a list.
  const settledBlocks = Math.max(0, blocks.length - 2);
  return { blocks, settledBlocks, settledLength: settledBlocks && sources[settledBlocks].start };
}

self.onmessage = ({ data: { text, isRich } }) => {
  const start = performance.now();
  try {
    const parsed = parse(text, isRich);
    self.postMessage({ ...parsed, cost: performance.now() - start });
  } catch {
    self.postMessage(null);
  }
};
self.postMessage("ready");
