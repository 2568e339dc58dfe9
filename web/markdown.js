// Shows Markdown as it streams. A worker parses it, and is ended if it takes too long, so no text can
// hang the page. Blocks that can no longer change are not parsed again.
import { copy, element, sleep } from "./dom.js";
import { patch, removeFrom } from "./patch.js";
import { plainText } from "./tree.js";

const PARSE_MS = 3000;
const PARSE_MS_PER_CHARACTER = 0.01;
const SLICE_MS = 20;
// One block may grow without end. A rest of this many times each update's cost bounds its share of the time.
const REST_FACTOR = 4;

// Each time that the worker fails on a text, that text gets the next of these.
const [RICH, MARKDOWN_ONLY, PLAIN] = [0, 1, 2];

const policy = window.trustedTypes?.createPolicy("worker", { createScriptURL: () => "worker.js" });
const waiting = [];
let worker = null;
let isWorking = false;

// Gives the worker's next message, or null if it fails or is late.
function reply(milliseconds) {
  return new Promise((resolve) => {
    const timer = milliseconds && setTimeout(resolve, milliseconds, null);
    worker.onmessage = worker.onerror = ({ data = null }) => {
      clearTimeout(timer);
      resolve(data);
    };
  });
}

// Gives null if the text is at fault.
async function parseNow(text, isRich) {
  if (!worker) {
    worker = new Worker(policy?.createScriptURL("") ?? "worker.js", { type: "module" });
    if (!(await reply())) {
      worker = null; // The server is away, and may be back for the next text.
      return parseAsPlain(text);
    }
  }
  worker.postMessage({ text, isRich });
  const parsed = await reply(PARSE_MS + PARSE_MS_PER_CHARACTER * text.length);
  if (!parsed) {
    worker.terminate();
    worker = null;
  }
  return parsed;
}

const parseAsPlain = (text) => ({ blocks: [plainText(text)], settledBlocks: 0, settledLength: 0, cost: 0 });

// The last to ask goes first, since a chat opens at its end.
async function work() {
  if (isWorking) return;
  isWorking = true;
  await null;
  while (waiting.length) await waiting.pop()();
  isWorking = false;
}

// Call show() with each longer text, and with isGrowing false at the end.
export function markdownView() {
  const node = element("div", { className: "markdown" });
  const blocks = [];
  let [wanted, shown] = [{ text: "", isGrowing: false }, { text: "", isGrowing: false }];
  let [settledBlocks, settledLength, level, isDrawing] = [0, 0, RICH, false];

  node.onclick = ({ target }) => {
    if (target.matches("figure button")) copy(target.closest("figure").lastChild.textContent, target);
  };

  async function parse(text) {
    for (; level < PLAIN; ++level) {
      const parsed = await new Promise((resolve) => {
        waiting.push(async () => resolve(node.isConnected ? await parseNow(text, level < MARKDOWN_ONLY) : parseAsPlain("")));
        work();
      });
      if (parsed) return parsed;
    }
    return parseAsPlain(text);
  }

  // Gives the time that it took.
  async function draw({ text, isGrowing }) {
    // A link may be defined after its use, so the whole text is parsed once at the end.
    // The worker gets another try then, since it may only have been late on a busy machine.
    if (!isGrowing) [settledBlocks, settledLength, level] = [0, 0, RICH];
    const parsed = await parse(text.slice(settledLength));
    const start = performance.now();
    let [child, paused] = [node.childNodes[settledBlocks] ?? null, start];
    for (const [at, block] of parsed.blocks.entries()) {
      child = patch(node, child, blocks[settledBlocks + at], block);
      blocks[settledBlocks + at] = block;
      if (performance.now() - paused < SLICE_MS) continue;
      await sleep(0);
      paused = performance.now();
    }
    removeFrom(child);
    blocks.length = settledBlocks + parsed.blocks.length;
    settledBlocks += parsed.settledBlocks;
    settledLength += parsed.settledLength;
    if (isGrowing) node.getBoundingClientRect(); // The layout is part of the cost.
    return parsed.cost + performance.now() - start;
  }

  const isShown = () => wanted.text === shown.text && wanted.isGrowing === shown.isGrowing;

  async function show(text, isGrowing) {
    wanted = { text, isGrowing };
    if (isDrawing || isShown()) return;
    isDrawing = true;
    node.ariaBusy = "true";
    while (!isShown()) {
      const cost = await draw((shown = wanted));
      if (wanted.isGrowing) await sleep(REST_FACTOR * cost);
    }
    node.ariaBusy = "false";
    isDrawing = false;
  }
  return { node, show };
}
