// The engine in WebAssembly, on the calling thread. core.d.ts describes the interface.
import { Answer } from "./answer.js";
import { PlaitError } from "./error.js";
import * as host from "./host.js";
import { Instance } from "./instance.js";
import { MissingRange } from "./sources.js";

export { PlaitError };
export {
  blobSource,
  bytesSource,
  folderSources,
  handleSource,
  pathSource,
  remoteSource,
} from "./sources.js";

const HUB = "https://huggingface.co";

const asJson = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function logToConsole(level, text) {
  console[level === "warning" ? "warn" : level](`plait: ${text}`);
}

function fileError({ path, cause }) {
  const message = `Cannot read ${path}: ${String(cause?.message ?? cause).replace(/\.$/, "")}.`;
  return new PlaitError({ kind: "file", message }, { cause });
}

class Core {
  #instance;
  #memory;
  #answers = new Map();
  #isPumping = false;

  constructor(instance, memory, info) {
    this.#instance = instance;
    this.#memory = memory;
    this.info = info;
  }

  get heapBytes() {
    return this.#memory?.buffer.byteLength ?? 0;
  }

  #call(name, ...values) {
    return this.#instance.inTurn(() => this.#instance.call(name, ...values));
  }

  #withMounts(action) {
    return this.#instance.inTurn(() => {
      this.#instance.checkOpen();
      return action(this.#instance.mounts);
    });
  }

  mount(folder, sources) {
    return this.#withMounts((mounts) => mounts.mount(folder, sources));
  }

  unmount(folder) {
    return this.#withMounts((mounts) => mounts.unmount(folder));
  }

  parseName(text, endpoint = HUB) {
    return this.#call("parse_name", text, endpoint);
  }

  chooseGguf(text, paths, endpoint = HUB) {
    return this.#call("choose_gguf", text, endpoint, JSON.stringify(paths));
  }

  // The engine takes some failed reads for absent files, so a fault outweighs any result.
  async #callOnFiles(name, options, mounts) {
    mounts.opened.clear();
    mounts.fault = null;
    const outcome = await this.#instance.call(name, asJson(options)).then(
      (plan) => ({ plan: { ...plan, files: [...mounts.opened].sort() } }),
      (error) => ({ error }),
    );
    return { ...outcome, fault: mounts.fault };
  }

  async #tryToPlan(options, mounts) {
    const { onLog } = this.#instance;
    const entries = [];
    this.#instance.onLog = (...entry) => entries.push(entry);
    const outcome = await this.#callOnFiles("plan", options, mounts);
    this.#instance.onLog = onLog;
    if (!outcome.fault) entries.forEach((entry) => onLog(...entry));
    return outcome;
  }

  async plan(options) {
    for (;;) {
      const { plan, error, fault } = await this.#withMounts((mounts) =>
        this.#tryToPlan(options, mounts),
      );
      if (fault?.cause instanceof MissingRange) await fault.cause.fetch();
      else if (fault || error) throw fault ? fileError(fault) : error;
      else return plan;
    }
  }

  load(options, onProgress) {
    return this.#withMounts(async (mounts) => {
      let stop = null;
      this.#instance.onProgress = (done, total) => {
        try {
          if (!stop) onProgress?.(done, total);
        } catch (reason) {
          stop = { reason };
        }
        return !stop;
      };
      const { plan, error, fault } = await this.#callOnFiles("load", options, mounts);
      if (plan && fault) await this.#instance.call("unload");
      if (stop) throw stop.reason;
      if (fault || error) throw fault ? fileError(fault) : error;
      return plan;
    });
  }

  unload() {
    return this.#instance.inTurn(async () => {
      const message = "The model was unloaded before the answer was complete.";
      this.#failAll(new PlaitError({ kind: "engine", status: 503, message }));
      await this.#instance.call("unload");
    });
  }

  async close() {
    await this.unload().catch(() => {}); // It may have crashed, or be closed.
    await this.#instance.inTurn(() => this.#instance.close("The engine is closed."));
    this.#memory = null;
  }

  query(path, body = {}) {
    return this.#call("query", path, asJson(body));
  }

  async request(path, body, { signal } = {}) {
    const text = asJson(body);
    for (;;) {
      try {
        return await this.#instance.inTurn(() => this.#start(path, text, signal));
      } catch (error) {
        // Other requests hold the memory that this one needs, until they end.
        if (error?.kind !== "overloaded" || this.#answers.size === 0) throw error;
        await Promise.race([...this.#answers.values()].map((answer) => answer.ended));
      }
    }
  }

  async #start(path, text, signal) {
    signal?.throwIfAborted();
    const id = await this.#instance.call("request", path, text);
    const cancel = () => {
      // It may have ended meanwhile, and the next model's answers have the same ids.
      const inEngine = () =>
        this.#answers.get(id) === answer &&
        this.#answers.delete(id) &&
        this.#instance.call("cancel", id);
      this.#instance.inTurn(inEngine).catch((error) => this.#failAll(error));
    };
    const answer = new Answer(cancel, signal);
    this.#answers.set(id, answer);
    if (!this.#isPumping) this.#pump();
    return answer;
  }

  // Requests that arrive between two steps join the batch.
  async #pump() {
    this.#isPumping = true;
    for (let goesOn = true; goesOn; ) {
      await host.nextTask();
      goesOn = await this.#instance.inTurn(() => this.#step());
    }
  }

  async #step() {
    try {
      const { has_work: hasWork, news } = await this.#instance.call("step");
      for (const { id, chunks, has_ended: hasEnded, error } of news) {
        const answer = this.#answers.get(id);
        answer?.add(chunks);
        if (!hasEnded) continue;
        answer?.end(error && { reason: new PlaitError(error) });
        this.#answers.delete(id);
      }
      return (this.#isPumping = hasWork);
    } catch (error) {
      // A step that throws may have stopped anywhere, so the model cannot go on.
      this.#failAll(error);
      await this.#instance.call("unload").catch(() => {});
      return (this.#isPumping = false);
    }
  }

  #failAll(reason) {
    for (const answer of this.#answers.values()) answer.end({ reason });
    this.#answers.clear();
  }
}

export async function createCore(options = {}) {
  const { wasm = host.defaultWasm, onLog = logToConsole, logLevel = "warning" } = options;
  const { threads, whyOneThread } = await host.chooseThreads(options.threads);
  const hasRelaxedSimd = options.relaxedSimd !== false && host.hasRelaxedSimd();
  const code = await host.compile(await wasm(hasRelaxedSimd));
  const { memory, memoryBytes } = await host.makeMemory(options.memoryBytes);
  const instance = await Instance.start({ ...options, code, memory, threads });
  // An exception must not pass through the engine's frames.
  instance.onLog = (...entry) => {
    try {
      onLog(...entry);
    } catch (error) {
      console.error(error);
    }
  };
  try {
    const version = await instance.call("start", threads, memoryBytes);
    await instance.call("set_log_level", logLevel);
    if (whyOneThread && !["error", "off"].includes(logLevel))
      instance.onLog("warning", whyOneThread);
    return new Core(instance, memory, {
      version,
      threads,
      whyOneThread,
      hasRelaxedSimd,
      memoryBytes,
    });
  } catch (error) {
    instance.close("The engine is closed.");
    throw error;
  }
}
