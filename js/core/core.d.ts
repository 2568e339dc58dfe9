// The engine in WebAssembly. It computes on the calling thread, so in a browser use it in a module
// worker. Calls may overlap: they take turns.

export { PlaitError } from "./error.js";
export type { ErrorKind } from "./error.js";

export interface Source {
  size: number;
  /** Fills all of `target`, which is shared memory, or throws. It runs on the calling thread. */
  read(target: Uint8Array, offset: number): void;
}

export function bytesSource(bytes: Uint8Array): Source;
/** It needs a browser's worker. */
export function blobSource(blob: Blob): Source;
/** Takes an OPFS FileSystemSyncAccessHandle, which must stay open until the load has ended. */
export function handleSource(handle: {
  getSize(): number;
  read(target: Uint8Array, options: { at: number }): number;
}): Source;
/** These two need Node. The second goes `depth` folders down, by default 1. */
export function pathSource(path: string): Promise<Source>;
export function folderSources(folder: string, depth?: number): Promise<Record<string, Source>>;
/**
 * A file that is not downloaded. plan() fetches the ranges that it needs, which stay in memory, and
 * passes on what `fetchRange` throws. That may give more than was asked for. load() fetches nothing.
 */
export function remoteSource(
  size: number,
  fetchRange: (offset: number, length: number) => Promise<Uint8Array>,
): Source;

/** The options of docs/options.md, with underscores. `model` is a mounted folder or GGUF file. */
export type EngineOptions = { model: string } & Record<string, unknown>;

export interface PlannedBytes {
  weights_bytes: number;
  kv_cache_bytes: number;
  buffers_bytes: number;
  runtime_bytes: number;
  total_bytes: number;
  budget_bytes: number;
}

export interface Plan extends PlannedBytes {
  /** The mounted paths that the model needs. No others have to be downloaded. */
  files: string[];
  device: string;
  device_description: string;
  quantization: string;
  generates: boolean;
  max_model_len: number;
  kv_cache_tokens: number;
  max_num_sequence: number;
  prefill_chunk_size: number;
  places: (PlannedBytes & { device: string; layers: number })[];
  table: string;
}

/** Gives the reply, or each chunk of a stream. Leaving the loop cancels it. It has one reader. */
export interface Answer extends AsyncIterable<unknown> {
  cancel(): void;
}

export interface Core {
  readonly info: {
    version: string;
    threads: number;
    /** It is set if the page rules out the threads that were wanted. */
    whyOneThread: string | null;
    hasRelaxedSimd: boolean;
    memoryBytes: number;
  };
  /** The memory has grown this far. It never shrinks, but a later model reuses it. */
  readonly heapBytes: number;

  /** Gives null unless the text is a name or a link on the hub. `name` is its shortest spelling. */
  parseName(
    text: string,
    endpoint?: string,
  ): Promise<{ name: string; repository: string; revision: string } | null>;
  /** Gives the GGUF file that a name means among all its repository's paths, or null for the folder. */
  chooseGguf(text: string, paths: string[], endpoint?: string): Promise<string | null>;

  /** Replaces all that was under that relative path, such as "org/name". */
  mount(folder: string, sources: Record<string, Source>): Promise<void>;
  unmount(folder: string): Promise<void>;

  /** Reads only small files and headers. While a model is loaded, it plans for what that leaves. */
  plan(options: EngineOptions): Promise<Plan>;
  /**
   * It blocks the thread. `onProgress` counts the bytes of each model's weights, and may throw to stop
   * the load. No source is read afterwards.
   */
  load(options: EngineOptions, onProgress?: (done: number, total: number) => void): Promise<Plan>;
  /** Unfinished answers fail. */
  unload(): Promise<void>;
  /** Also ends the threads. */
  close(): Promise<void>;

  /** Rejects a bad request at once. The body may be JSON text. An abort makes the answer throw. */
  request(
    path: "/v1/chat/completions" | "/v1/completions" | "/v1/embeddings" | "/v1/rerank",
    body: object | string,
    options?: { signal?: AbortSignal },
  ): Promise<Answer>;
  /** As plait_engine_query() in plait/plait.h. */
  query(
    path: "/tokenize" | "/detokenize" | "/stats" | "/models",
    body?: object | string,
  ): Promise<unknown>;
}

type Wasm = URL | string | BufferSource | WebAssembly.Module;

export function createCore(options?: {
  /** This counts the calling thread. The default is half of the logical CPUs, and at least 2 if it can. */
  threads?: number;
  /** By default 4 GiB, or less on a machine that is known to have little. */
  memoryBytes?: number;
  /** WebGPU does not tell how much memory a GPU has, so by default it is guessed. */
  gpuMemoryBytes?: number;
  /** False rules out engine_relaxed.wasm. */
  relaxedSimd?: boolean;
  /** Gives engine_relaxed.wasm or engine.wasm. By default they are beside this file. */
  wasm?: (isRelaxed: boolean) => Wasm | Promise<Wasm>;
  /**
   * The module that threads run, as a URL or in Node a path: by default engine.js beside this file. A
   * bundle that holds it will do, if it does nothing else in a worker whose name (in Node, whose
   * workerData) starts with "em-pthread".
   */
  threadUrl?: string;
  logLevel?: "debug" | "info" | "warning" | "error" | "off";
  onLog?: (level: "debug" | "info" | "warning" | "error", text: string) => void;
}): Promise<Core>;
