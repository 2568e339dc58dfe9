/**
 * A hub name, a URL or in Node a path; a GGUF file; or the files of a folder or of a split GGUF, as
 * `<input type=file>` or showDirectoryPicker() gives them.
 */
export type Model = string | URL | Blob | ArrayLike<File> | FileSystemDirectoryHandle;

export interface Progress {
  /** "waiting" is for another tab that has the same model, and "planning" reads its headers. */
  stage: "waiting" | "planning" | "downloading" | "loading";
  /** These count the stage's bytes. Both are 0 in the first two. */
  loaded: number;
  total: number;
  text: string;
}

export interface StoreOptions {
  /** Where Node keeps downloads. The default is ~/.cache/plait/npm. */
  cacheDir?: string;
}

export type EngineLogLevel = "debug" | "info" | "warning" | "error";

export interface EngineOptions extends StoreOptions {
  onProgress?: (progress: Progress) => void;
  /** Stops the download or the load. What has arrived is kept for the next try. */
  signal?: AbortSignal;
  /** The hub, or a mirror. In Node the default is HF_ENDPOINT. */
  endpoint?: string;
  /** It is sent only to the endpoint. In Node the default is HF_TOKEN, unless `endpoint` is given. */
  token?: string;
  /** The default is half of the logical CPUs. More than one needs cross-origin isolation. */
  threads?: number;
  /** By default 4 GiB, or less on a machine that is known to have little. */
  memoryBytes?: number;
  /** WebGPU does not tell how much memory a GPU has, so by default it is guessed. */
  gpuMemoryBytes?: number;
  /** The default is "warning". */
  logLevel?: EngineLogLevel | "off";
  /** The default writes to the console. */
  onLog?: (level: EngineLogLevel, text: string) => void;
  /** A copy of the package's worker.js, for a page whose policy forbids blob: workers. */
  workerUrl?: string | URL;

  // The rest are those of the command line, with underscores.
  device?: "auto" | "webgpu" | "cpu";
  quantization?: "f32" | "f16" | "q8" | "q6" | "q5" | "q4" | "q3" | "q2";
  kv_cache_dtype?: "f32" | "f16" | "q8";
  context_window_size?: number;
  max_num_sequence?: number;
  [option: `${string}_${string}`]: unknown;
  mode?: "local" | "interactive" | "server";
  temperature?: number;
}

export interface EngineInfo {
  model: string;
  version: string;
  device: string;
  deviceDescription: string;
  whyDevice: string;
  threads: number;
  /** It is set if the page rules out the threads that were wanted. */
  whyOneThread: string | null;
  quantization: string;
  /** It is false for an embedding model or a reranker. */
  generates: boolean;
  /** The longest prompt plus answer, in tokens. */
  maxModelLength: number;
  plannedBytes: number;
  /** The memory plan, as a table. */
  plan: string;
}

export interface EngineStats {
  requests_running: number;
  requests_waiting: number;
  kv_pages: number;
  kv_pages_in_use: number;
  preemptions: number;
  prompt_tokens: number;
  cached_prompt_tokens: number;
  generated_tokens: number;
  draft_tokens: number;
  draft_tokens_accepted: number;
}
