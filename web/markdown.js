// Shows Markdown as DOM nodes. markdown-it parses it, but its HTML renderer is never used: HTML
// stays text and an image becomes a link, so nothing that a model writes can run or be fetched.
import { copyButton, element } from "./dom.js";
import MarkdownIt from "./markdown-it.js";

// A model that is stuck in a loop can nest thousands of quotes or emphases. Deeper ones stay text.
const MAX_DEPTH = 24;

const parser = MarkdownIt({ breaks: true, linkify: true, maxNesting: 2 * MAX_DEPTH });
parser.validateLink = (target) => /^(https?:\/\/|mailto:)/i.test(target);
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false }); // A file name is not a link.

// markdown-it drops the blocks that lie past its own limit, so this rule makes them paragraphs.
const paragraph = parser.block.ruler.getRules("").at(-1);
parser.block.ruler.before(
  "table",
  "too_deep",
  (state, ...lines) => state.level >= MAX_DEPTH && paragraph(state, ...lines),
);

// Before version 12, markdown-it keeps the backslash of an escaped bar in a table cell's code.
parser.core.ruler.before("inline", "cell_bars", ({ tokens }) => {
  for (const [at, token] of tokens.entries()) {
    if (/^t[dh]_open$/.test(tokens[at - 1]?.type)) token.content = token.content.replaceAll("\\|", "|");
  }
});

function codeBlock(token) {
  const text = token.content.replace(/\n$/, "");
  const language = element("span", {}, token.info.trim().split(/\s/)[0]);
  const caption = element("figcaption", {}, language, copyButton(() => text));
  return element("figure", {}, caption, element("pre", {}, element("code", {}, text)));
}

const link = (href, ...children) =>
  element("a", { href, target: "_blank", rel: "noopener noreferrer" }, ...children);

function openElement(token) {
  if (token.tag === "a") return link(token.attrGet("href"));
  const node = element(token.tag);
  if (token.attrGet("start") !== null) node.start = token.attrGet("start");
  const alignment = /center|right/.exec(token.attrGet("style") ?? "");
  if (alignment) node.className = alignment[0];
  return node;
}

function leaf(token, parent) {
  switch (token.type) {
    case "inline":
      return render(token.children);
    case "fence":
    case "code_block":
      return codeBlock(token);
    case "code_inline":
      return element("code", {}, token.content);
    case "softbreak":
    case "hardbreak":
    case "hr":
      return element(token.tag);
    case "image": {
      const [target, label] = [token.attrGet("src"), token.content];
      return parent.closest?.("a") ? label : link(target, label || target);
    }
    default:
      return token.content;
  }
}

// markdown-it's tokens are a flat list, in which `nesting` opens (1) or closes (-1) an element.
function render(tokens) {
  const open = [document.createDocumentFragment()];
  let depth = 0;
  for (const token of tokens) {
    const parent = open.at(-1);
    const isTooDeep = Math.max(depth, (depth += token.nesting)) > 2 * MAX_DEPTH;
    if (token.nesting === 0) parent.append(leaf(token, parent));
    else if (isTooDeep) parent.append(token.markup);
    else if (token.nesting === 1) open.push(parent.appendChild(openElement(token)));
    else open.pop();
  }
  return open[0];
}

// Gives the tokens of each top-level block, with a key that changes whenever its rendering may.
function splitBlocks(text) {
  const [lines, environment, blocks] = [text.split(/\r\n?|\n/), {}, []];
  const tokens = parser.parse(text, environment);
  const references = JSON.stringify(environment.references ?? {});
  for (const token of tokens) {
    if (token.level === 0 && token.nesting >= 0) {
      blocks.push({ source: lines.slice(...token.map).join("\n"), references, tokens: [] });
    }
    blocks.at(-1).tokens.push(token);
  }
  return blocks;
}

const shown = new WeakMap();

// Replaces only the blocks that changed, so a selection in the others survives while text streams in.
export function showMarkdown(container, text) {
  const blocks = splitBlocks(text);
  let node = container.firstChild;
  for (const { source, references, tokens } of blocks) {
    if (shown.get(node)?.source === source && shown.get(node).references === references) {
      node = node.nextSibling;
    } else {
      shown.set(container.insertBefore(render(tokens).firstChild, node), { source, references });
    }
  }
  while (container.childNodes.length > blocks.length) container.lastChild.remove();
}
