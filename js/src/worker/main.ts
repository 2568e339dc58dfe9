// The worker, which holds one engine. The engine's threads run this script too.
import type { Core } from "../../core/core.js";
import { createCore } from "../../core/core.js";
import { PlaitError } from "../../core/error.js";
import { isNode } from "../../core/host.js";
import { clauseOf, usageError } from "../errors.js";
import type { Call, FromWorker, Load, ToWorker } from "../messages.js";
import { environment, fromNode } from "../node.js";
import type { EngineInfo, EngineLogLevel } from "../options.js";
import { Http } from "./http.js";
import { Loader } from "./load.js";

const LEVELS = ["debug", "info", "warning", "error", "off"];
const OTHER_MODELS = "model lora lora_adapter lora_modules embedding_model additional_models mmproj".split(" ");

const running = new Map<number, AbortController>();
let post: (message: FromWorker) => void;
let core: Core;
let modelName = "";
let failure: PlaitError | undefined; // Such as a lost device. Later requests get it too.

function httpFor(endpoint?: string, token?: string): Http {
  const hub = new URL(endpoint ?? environment("HF_ENDPOINT") ?? "https://huggingface.co");
  const key = token ?? (endpoint ? undefined : environment("HF_TOKEN"));
  return new Http(hub.href.replace(/\/+$/, ""), key?.trim());
}

// Node's Worker takes a data: URL only as an object, and Emscripten takes any object for a Blob.
function threadUrlOf(scriptUrl: string): string {
  if (!isNode) return scriptUrl;
  URL.createObjectURL = (url) => url as unknown as string;
  return new URL(scriptUrl) as unknown as string;
}

async function load({ place, settings, code, scriptUrl }: Load, give: (value: unknown) => void): Promise<void> {
  const { cacheDir, endpoint, token, logLevel = "warning", ...rest } = settings;
  const { threads, memoryBytes, gpuMemoryBytes, ...options } = rest;
  if (!LEVELS.includes(logLevel)) throw usageError(`logLevel must be one of ${LEVELS.join(", ")}.`);
  const other = OTHER_MODELS.find((name) => (options as Record<string, unknown>)[name]);
  const cure = "Make an engine for each, or merge adapters with `plait convert`.";
  if (other) throw usageError(`An engine has one model, so it takes no ${other}. ${cure}`);

  let whyDevice = "It was asked for.";
  const onLog = (level: EngineLogLevel, text: string) => {
    if (text.startsWith("Using ")) whyDevice = text;
    if (LEVELS.indexOf(level) >= LEVELS.indexOf(logLevel)) post({ log: [level, text] });
  };
  core = await createCore({
    threads,
    memoryBytes,
    gpuMemoryBytes,
    wasm: () => code,
    threadUrl: threadUrlOf(scriptUrl),
    logLevel: logLevel === "debug" ? "debug" : "info",
    onLog,
  });
  const loader = new Loader(core, httpFor(endpoint, token), { cacheDir }, options, (progress) => give({ progress }));
  const { name, plan } = await loader.load(place);
  modelName = name;
  const info: EngineInfo = {
    model: name,
    version: core.info.version,
    device: plan.device,
    deviceDescription: plan.device_description,
    whyDevice,
    threads: core.info.threads,
    whyOneThread: core.info.whyOneThread,
    quantization: plan.quantization,
    generates: plan.generates,
    maxModelLength: plan.max_model_len,
    plannedBytes: plan.total_bytes,
    plan: plan.table,
  };
  give({ info });
}

async function run(call: Call, give: (value: unknown) => void, signal: AbortSignal): Promise<void> {
  if (failure) throw failure;
  if (call.method === "load") return load(call, give);
  if (call.method === "query") return give(await core.query(call.path, call.body));
  const answer = await core.request(call.path, call.body, { signal });
  give(null);
  for await (const chunk of answer) give({ ...(chunk as object), model: modelName });
}

async function receive({ id, call }: ToWorker): Promise<void> {
  if (!call) return running.get(id)?.abort();
  const controller = new AbortController();
  running.set(id, controller);
  try {
    await run(call, (value) => post({ id, value }), controller.signal);
    post({ id, error: null });
  } catch (cause) {
    const error =
      cause instanceof PlaitError ? cause : new PlaitError({ kind: "other", message: `${clauseOf(cause)}.` });
    if (error.kind === "engine") failure ??= error;
    post({ id, error: { ...error, message: error.message } });
  } finally {
    running.delete(id);
  }
}

if (isNode) {
  const { parentPort, workerData } = await fromNode("worker_threads");
  post = (message) => parentPort.postMessage(message);
  if (workerData !== "em-pthread") parentPort.on("message", receive);
} else if (!self.name.startsWith("em-pthread")) {
  post = (message) => postMessage(message);
  self.onmessage = ({ data }) => receive(data);
}
