// Takes the place of web/api.js: the engine runs in this tab.
import { createEngine } from "./plait/index.js";

let engine = null;
let loading = null;

export const engineInfo = () => engine?.info;
export const isLoading = async () => Boolean(loading);

// The last model goes first, since memory may not hold both.
export async function loadModel(model, options) {
  void engine?.close();
  engine = null;
  loading = createEngine(model, options);
  try {
    engine = await loading;
  } finally {
    loading = null;
  }
}

// By the names of the server's metrics.
export async function fetchMetrics() {
  const stats = await engine.stats();
  return { ...stats, ...Object.fromEntries(Object.entries(stats).map(([name, count]) => [`${name}_total`, count])) };
}

export async function* streamChat(fields, signal) {
  const stopped = new Promise((resolve) => signal.addEventListener("abort", resolve));
  await Promise.race([loading?.catch(() => {}), stopped]);
  const used = engine;
  if (!used) throw Object.assign(new Error("Choose a model first."), { status: 503 });
  try {
    const body = { ...fields, stream: true, stream_options: { include_usage: true } };
    yield* await used.chat.completions.create(body, { signal });
  } catch (error) {
    if (error.kind === "engine" && engine === used) {
      engine = null;
      void used.close();
    }
    throw error;
  }
}
