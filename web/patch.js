// Makes nodes from trees. Only the tags and attributes below can result, whatever the libraries make
// of a model's text, and none of them runs or fetches anything.
import { isSafeLink } from "./tree.js";

const HTML = "http://www.w3.org/1999/xhtml";
const ROOTS = { math: "http://www.w3.org/1998/Math/MathML", svg: "http://www.w3.org/2000/svg" };

const setOf = (words) => new Set(words.split(/\s+/));
const TAGS = setOf(`a blockquote br button code div em figcaption figure h1 h2 h3 h4 h5 h6 hr li ol p pre s
  span strong table tbody td th thead tr ul svg path line math annotation semantics menclose mfrac mi mn mo
  mover mpadded mphantom mroot mrow mspace msqrt mstyle msub msubsup msup mtable mtd mtext mtr munder munderover`);
const ATTRIBUTES = setOf(`class start tabindex title aria-hidden aria-level d width height viewBox
  preserveAspectRatio x1 x2 y1 y2 stroke-width display encoding mathvariant accent accentunder fence
  linethickness notation separator`);
const STYLES = /^(color|background-color|(min-)?width|height|top|bottom|left|vertical-align|(margin|padding|border)[a-z-]*)$/;

function setAttribute(node, name, value) {
  if (ATTRIBUTES.has(name)) {
    node.setAttribute(name, value);
  } else if (name === "href" && node instanceof HTMLAnchorElement && isSafeLink(value)) {
    Object.assign(node, { href: value, target: "_blank", rel: "noopener noreferrer" });
  } else if (name === "style") {
    // The page's policy forbids the attribute itself.
    for (const [, property, setting] of value.matchAll(/([a-z-]+):([^;(]*)(?:;|$)/g)) {
      if (STYLES.test(property) || `${property}:${setting}` === "position:relative") node.style?.setProperty(property, setting);
    }
  }
}

export function nodeOf(tree, namespace = HTML) {
  if (typeof tree === "string") return document.createTextNode(tree);
  const tag = TAGS.has(tree.tag) ? tree.tag : "span";
  const node = document.createElementNS(ROOTS[tag] ?? namespace, tag);
  for (const [name, value] of Object.entries(tree.attributes)) setAttribute(node, name, value);
  for (const child of tree.children) node.append(nodeOf(child, node.namespaceURI));
  return node;
}

const isAlike = (old, tree) =>
  old.tag === tree.tag && JSON.stringify(old.attributes) === JSON.stringify(tree.attributes);

// Makes `node`, which shows `old` or is null, show `tree`, and gives the node after it. What has not
// changed is left alone, so a selection, the focus and a scroll position survive while text streams in.
export function patch(parent, node, old, tree) {
  const next = node?.nextSibling ?? null;
  if (!node) {
    parent.append(nodeOf(tree, parent.namespaceURI));
  } else if (!isAlike(old, tree)) {
    node.replaceWith(nodeOf(tree, parent.namespaceURI));
  } else if (typeof tree !== "string") {
    let child = node.firstChild;
    for (const [at, each] of tree.children.entries()) child = patch(node, child, old.children[at], each);
    removeFrom(child);
  } else if (old !== tree) {
    if (tree.startsWith(old)) node.appendData(tree.slice(old.length));
    else node.data = tree;
  }
  return next;
}

export function removeFrom(node) {
  while (node?.nextSibling) node.nextSibling.remove();
  node?.remove();
}
