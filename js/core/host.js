// What the browser or Node offers a module: its code, its memory and its threads.
import { PlaitError } from "./error.js";

const PAGE_BYTES = 65536;
const GIB = 2 ** 30;
const INITIAL_BYTES = 32 * 2 ** 20; // As in cmake/Web.cmake.
const MAX_BYTES = 4 * GIB - PAGE_BYTES;

export const isNode = Boolean(globalThis.process?.versions?.node) && !globalThis.WorkerGlobalScope;

// The name is no literal, so a bundler for browsers leaves the import alone.
export const nodeModule = (name) =>
  import(/* webpackIgnore: true */ /* @vite-ignore */ ["node", name].join(":"));

// A module of one function, which applies i8x16.relaxed_swizzle to two splats.
const RELAXED_SIMD_PROBE = [
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0, 10, 15, 1, 13, 0, 65, 1, 253, 15,
  65, 2, 253, 15, 253, 128, 2, 11,
];

export const hasRelaxedSimd = () => WebAssembly.validate(new Uint8Array(RELAXED_SIMD_PROBE));

// Bundlers that copy assets recognize only this form.
export const defaultWasm = (isRelaxed) =>
  isRelaxed
    ? new URL("./engine_relaxed.wasm", import.meta.url)
    : new URL("./engine.wasm", import.meta.url);

async function fetchAndCompile(url) {
  if (isNode && !/^(https?|data):/.test(url)) {
    const path = String(url).startsWith("file:") ? new URL(url) : url;
    return WebAssembly.compile(await (await nodeModule("fs/promises")).readFile(path));
  }
  const response = await fetch(url);
  if (!response.ok) throw new Error(`the server answered with status ${response.status}`);
  // Streaming lets the browser keep the machine code, but not every static host knows the type.
  return response.headers.get("content-type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

export async function compile(wasm) {
  if (wasm instanceof WebAssembly.Module) return wasm;
  const isUrl = typeof wasm === "string" || wasm instanceof URL;
  try {
    return await (isUrl ? fetchAndCompile(wasm) : WebAssembly.compile(wasm));
  } catch (cause) {
    const message = `Cannot load the engine${isUrl ? ` from ${wasm}` : ""}: ${cause.message}.`;
    throw new PlaitError({ kind: "other", message }, { cause });
  }
}

async function usableBytes() {
  // Only Chromium tells, and roughly. The system and other tabs get half.
  if (!isNode) return ((navigator.deviceMemory ?? Infinity) * GIB) / 2;
  const os = await nodeModule("os");
  // On macOS Node counts the file cache as in use, so next to nothing seems free.
  if (globalThis.process.platform === "darwin") return os.totalmem() / 2;
  return globalThis.process.availableMemory?.() ?? os.freemem();
}

// Shared memory is reserved whole, and phones refuse a large reservation.
export async function makeMemory(wantedBytes) {
  const wanted = Math.max(Math.min(wantedBytes ?? (await usableBytes()), MAX_BYTES), INITIAL_BYTES);
  const initial = INITIAL_BYTES / PAGE_BYTES;
  for (let maximum = Math.floor(wanted / PAGE_BYTES); ; maximum = Math.floor(maximum * 0.75)) {
    try {
      const memory = new WebAssembly.Memory({ initial, maximum, shared: true });
      return { memory, memoryBytes: maximum * PAGE_BYTES };
    } catch (cause) {
      if (cause instanceof RangeError && maximum > 2 * initial) continue;
      const message = `Cannot make the engine's memory: ${cause.message}. Close other tabs.`;
      throw new PlaitError({ kind: "other", message }, { cause });
    }
  }
}

// Gives the count, and the reason if it is 1 although more were wanted.
export async function chooseThreads(wanted) {
  if (wanted !== undefined && !(Number.isInteger(wanted) && wanted >= 1 && wanted <= 1024)) {
    const message = `threads must be a whole number from 1 to 1024, not ${wanted}.`;
    throw new PlaitError({ kind: "usage", status: 400, message });
  }
  const cpus = isNode
    ? (await nodeModule("os")).availableParallelism()
    : navigator.hardwareConcurrency;
  // Half are usually second threads of a core, or slow cores, which would only hold up the rest.
  const threads = wanted ?? Math.max(Math.min(cpus || 1, 2), Math.floor(cpus / 2) || 1);
  if (threads === 1 || isNode || globalThis.crossOriginIsolated)
    return { threads, whyOneThread: null };
  const whyOneThread =
    "The page is not cross-origin isolated, so the CPU runs on one thread. For more, serve it with " +
    "Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp.";
  return { threads: 1, whyOneThread };
}

// Resolves once waiting messages have been handled. A timer would add up to 4 ms to each token.
export function nextTask() {
  return new Promise((resolve) => {
    if (isNode) return void globalThis.setImmediate(resolve);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}
