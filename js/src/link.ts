// An engine's worker, and the calls to it.
import { Answer } from "../core/answer.js";
import { PlaitError } from "../core/error.js";
import { isNode } from "../core/host.js";
import { clauseOf } from "./errors.js";
import type { Call, FromWorker, ToWorker } from "./messages.js";
import { fromNode } from "./node.js";
import type { Stream } from "./openai.js";
import type { EngineOptions } from "./options.js";
import workerSource from "./worker.txt";

interface Thread {
  postMessage(message: ToWorker): void;
  terminate(): unknown;
  ref?(): void;
  unref?(): void;
}

let ownScriptUrl: string | undefined;

// A script that is a string passes through any bundler, and has the page's origin even from a CDN.
function scriptUrlOf(given?: string | URL): string {
  if (given) return new URL(given, globalThis.location?.href).href;
  return (ownScriptUrl ??= isNode
    ? `data:text/javascript,${encodeURIComponent(workerSource)}`
    : URL.createObjectURL(new Blob([workerSource], { type: "text/javascript" })));
}

export class Link {
  readonly scriptUrl: string;
  private thread?: Thread;
  private readonly answers = new Map<number, Answer<unknown>>();
  private lastId = 0;
  private failure?: PlaitError;

  constructor(workerUrl: string | URL | undefined, private readonly onLog: NonNullable<EngineOptions["onLog"]>) {
    this.scriptUrl = scriptUrlOf(workerUrl);
  }

  async start(): Promise<void> {
    const crash = (what: string) => void this.close(`The engine's worker has failed: ${what}. Make another engine.`);
    if (isNode) {
      const worker = new (await fromNode("worker_threads")).Worker(new URL(this.scriptUrl), { execArgv: [] });
      worker.on("message", (message) => this.receive(message));
      worker.on("error", (error) => crash(clauseOf(error)));
      worker.on("exit", (status) => crash(`it ended with status ${status}`));
      this.thread = worker;
    } else {
      const worker = new Worker(this.scriptUrl, { type: "module", name: "plait" });
      worker.onmessage = ({ data }) => this.receive(data);
      worker.onerror = ({ message }) =>
        crash(message || "its script did not load. If the page's policy forbids blob: workers, set workerUrl");
      this.thread = worker;
    }
  }

  call<Value>(call: Call, signal?: AbortSignal | null): Stream<Value> {
    const { thread } = this;
    if (this.failure || !thread) throw this.failure;
    if (signal?.aborted) throw signal.reason;
    const id = ++this.lastId;
    thread.postMessage({ id, call });
    const answer = new Answer<Value>(() => thread.postMessage({ id }), signal);
    this.answers.set(id, answer as Answer<unknown>);
    // Node ends with its program, unless a call is under way.
    thread.ref?.();
    void answer.ended.then(() => {
      this.answers.delete(id);
      if (this.answers.size === 0 && !this.failure) thread.unref?.();
    });
    return answer[Symbol.asyncIterator]();
  }

  async close(message = "The engine is closed."): Promise<void> {
    this.failure ??= new PlaitError({ kind: "engine", status: 503, message });
    for (const answer of this.answers.values()) answer.end({ reason: this.failure });
    this.thread?.ref?.(); // Else Node could end while the caller waits for this.
    await this.thread?.terminate();
  }

  private receive(message: FromWorker): void {
    if ("log" in message) this.onLog(...message.log);
    else if ("value" in message) this.answers.get(message.id)?.add([message.value]);
    else this.answers.get(message.id)?.end(message.error && { reason: new PlaitError(message.error) });
  }
}
