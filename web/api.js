// All that the page asks of the server, and the only module that uses the network. Paths are
// relative, so the page also works under a proxy's prefix.
import { inBrowser, inTab } from "./storage.js";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // It is 0 if the server was not reached.
  }
}

let key = inTab.load("key") ?? inBrowser.load("key");

export const hasKey = () => Boolean(key);

export function setKey(value, isRemembered) {
  key = value;
  inTab.save("key", isRemembered ? null : key);
  inBrowser.save("key", isRemembered ? key : null);
}

async function call(path, { body, signal } = {}) {
  const headers = key ? { Authorization: `Bearer ${key}` } : {};
  const post = body && {
    method: "POST",
    headers: { ...headers, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, { headers, signal, ...post }).catch(() => {
    throw new ApiError(0, "The server cannot be reached.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  const message = reply?.error?.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(response.status, message);
}

const getJson = async (path) => (await call(path)).json();

// The models that can chat. Only an adapter has a parent, and the context may not be known yet.
export async function fetchModels() {
  return (await getJson("v1/models")).data
    .filter((model) => model.generates_text !== false)
    .map(({ id, parent, max_model_len: contextTokens, takes_images: sees }) => ({ id, parent, contextTokens, sees }));
}

export const fetchLoadedNames = async () => (await getJson("api/ps")).models.map(({ name }) => name);

// The samples, by name less "plait_". Those of several models are summed.
export async function fetchMetrics() {
  const samples = (await (await call("metrics")).text()).matchAll(/^plait_(\w+)(?:\{.*\})? (\S+)$/gm);
  const sums = {};
  for (const [, name, value] of samples) sums[name] = (sums[name] ?? 0) + Number(value);
  return sums;
}

// Yields the chunks of a chat completion. Throws if the stream ends in any way but its last event.
export async function* streamChat(fields, signal) {
  const body = { ...fields, stream: true, stream_options: { include_usage: true } };
  const response = await call("v1/chat/completions", { body, signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unended = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new ApiError(0, "The connection closed before the answer was complete.");
    const lines = value.split("\n");
    lines[0] = unended + lines[0];
    unended = lines.pop();
    for (const line of lines) {
      if (!line.startsWith("data:")) continue;
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ApiError(500, chunk.error.message);
      yield chunk;
    }
  }
}
