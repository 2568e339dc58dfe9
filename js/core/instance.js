// One instance of the module, and the calls of its exports, which src/capi/web/main.cpp has.
import createModule from "./engine.js";
import { PlaitError } from "./error.js";
import { Mounts } from "./mounts.js";

// The engine's own entries read "12:34:56 warning Text". Any other is Emscripten's.
function parseLog(entry) {
  const [, level = "error", text = entry] = /^[\d:]{8} (\w+) +(.*)$/s.exec(entry) ?? [];
  return [level, text];
}

// With JSPI, they can wait for the GPU.
function exportsOf({ exports }) {
  const own = Object.entries(exports).filter(([name]) => name.startsWith("plait_web_"));
  return new Map(own.map(([name, plain]) => [name, WebAssembly.promising?.(plain) ?? plain]));
}

export class Instance {
  onLog = () => {};
  onProgress = () => true;
  #module;
  #failure = null;
  #turn = Promise.resolve();
  #exports;

  static async start({ code, memory, threads, threadUrl, gpuMemoryBytes }) {
    const instance = new Instance();
    const settings = {
      wasmMemory: memory,
      workers: threads - 1,
      gpuMemoryBytes,
      mainScriptUrlOrBlob: threadUrl,
      printErr: (entry) => instance.onLog(...parseLog(String(entry))),
      onProgress: (done, total) => instance.onProgress(done, total),
    };
    instance.#module = await new Promise((resolve, reject) => {
      const fail = (cause, what) => {
        settings.PThread?.terminateAllThreads();
        reject(
          new PlaitError(
            { kind: "other", message: `Cannot start the engine: ${what}.` },
            { cause },
          ),
        );
      };
      const watch = (worker) => {
        const failed = (cause) =>
          fail(cause, `a thread's script failed (${cause.message ?? "not found"})`);
        worker.on ? worker.once("error", failed) : worker.addEventListener("error", failed);
      };
      settings.preRun = [() => settings.PThread.unusedWorkers.forEach(watch)];
      settings.instantiateWasm = (imports, done) => {
        WebAssembly.instantiate(code, imports).then(
          (made) => {
            instance.#exports = exportsOf(made);
            done(made, code);
          },
          (cause) => fail(cause, cause.message),
        );
      };
      createModule(settings).then(resolve, (cause) => fail(cause, cause.message));
    });
    instance.mounts = new Mounts(instance.#module.FS, memory);
    return instance;
  }

  // Runs an action once those before it have ended. While an export waits for the GPU its stack is
  // suspended, and no other may be called.
  inTurn(action) {
    const result = this.#turn.then(action);
    this.#turn = result.catch(() => {});
    return result;
  }

  // Call it within inTurn().
  async call(name, ...values) {
    if (this.#failure) throw this.#failure;
    const blocks = [];
    let reply;
    try {
      const words = values.map((value) =>
        typeof value === "string" ? this.#copy(value, blocks) : value,
      );
      reply = this.#module.UTF8ToString(
        (await this.#exports.get(`plait_web_${name}`)(...words)) >>> 0,
      );
    } catch (cause) {
      if (cause instanceof PlaitError) throw cause;
      // A trap unwinds nothing, so the engine's state cannot be trusted.
      this.close(`The engine has crashed: ${cause?.message ?? cause}. Make another.`, cause);
      throw this.#failure;
    } finally {
      if (!this.#failure) blocks.forEach((block) => this.#module._free(block));
    }
    const { result, error } = JSON.parse(reply);
    if (error) throw new PlaitError(error);
    return result;
  }

  close(message, cause) {
    this.#failure ??= new PlaitError({ kind: "engine", status: 503, message }, { cause });
    this.#module?.PThread.terminateAllThreads();
    // The memory can then be collected, even if somebody keeps this object.
    this.#module = this.mounts = null;
    this.#exports.clear();
  }

  checkOpen() {
    if (this.#failure) throw this.#failure;
  }

  #copy(text, blocks) {
    const refuse = (kind, status, message) => new PlaitError({ kind, status, message });
    if (text.includes("\0")) throw refuse("usage", 400, "An argument has the character U+0000.");
    // Emscripten would join a lone surrogate with whatever follows it.
    const whole = text.toWellFormed?.() ?? text;
    const bytes = this.#module.lengthBytesUTF8(whole) + 1;
    const block = this.#module._malloc(bytes) >>> 0;
    if (!block) throw refuse("request", 413, `There is no memory for a request of ${bytes} bytes.`);
    blocks.push(block);
    this.#module.stringToUTF8(whole, block, bytes);
    return block;
  }
}
