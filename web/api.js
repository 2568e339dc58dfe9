// The server's API. Paths are relative, so the page also works under a proxy's prefix.
import { inTab } from "./storage.js";

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status; // It is 0 if the server was not reached.
  }
}

let key = inTab.load("key");

export const hasKey = () => Boolean(key);

export function setKey(value) {
  key = value;
  inTab.save("key", key);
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

export async function fetchModel() {
  return (await (await call("v1/models")).json()).data[0];
}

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
    const events = (unended + value).split("\n\n");
    unended = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new ApiError(500, chunk.error.message);
      yield chunk;
    }
  }
}
