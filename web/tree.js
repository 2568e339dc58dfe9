// A tree is an element as plain data, which a worker can send. Its children are trees or strings.

const PIECE_LENGTH = 10_000;

export const tree = (tag, attributes = {}, children = []) => ({ tag, attributes, children });

// A long text is cut into blocks, at line ends where it has any, and only those in view are laid out.
export function piecesOf(text) {
  if (text.length <= 10 * PIECE_LENGTH) return [text];
  const pieces = [];
  for (let start = 0; start < text.length; ) {
    let piece = text.slice(start, start + PIECE_LENGTH);
    if (start + piece.length < text.length) {
      const end = piece.lastIndexOf("\n") + 1 || piece.lastIndexOf(" ") + 1;
      piece = end ? piece.slice(0, end) : piece.replace(/[\ud800-\udbff]$/, "");
    }
    pieces.push(tree("span", { class: "piece" }, [piece]));
    start += piece.length;
  }
  return pieces;
}

export const plainText = (text) => tree("div", { class: "plain" }, piecesOf(text));

export const isSafeLink = (target) => /^(https?:\/\/|mailto:)/i.test(target);

const MARKUP = /<(\/?)(\w+)([^>]*?)(\/?)>|[^<]+/g;
const ATTRIBUTE = /([\w:-]+)\s*=\s*(["'])([^]*?)\2/g;
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };
const MAX_DEPTH = 120; // A fraction takes about seven levels.

const decode = (text) => text.replace(/&(amp|lt|gt|quot|#x27);/g, (entity) => ENTITIES[entity]);

// Reads what KaTeX and highlight.js write, which is well-formed. Each element takes one from `room`.
// Throws if there are too many, or they nest too deeply.
export function treesOf(markup, room) {
  const open = [tree("")];
  for (const [text, isEnd, tag, attributes, isEmpty] of markup.matchAll(MARKUP)) {
    if (!tag) {
      open.at(-1).children.push(decode(text));
    } else if (isEnd) {
      open.pop();
    } else {
      if (--room.elements < 0 || open.length > MAX_DEPTH) throw new RangeError("Too much markup.");
      const pairs = [...attributes.matchAll(ATTRIBUTE)].map(([, name, , value]) => [name, decode(value)]);
      const child = tree(tag, Object.fromEntries(pairs));
      open.at(-1).children.push(child);
      if (!isEmpty) open.push(child);
    }
  }
  return open[0].children;
}
