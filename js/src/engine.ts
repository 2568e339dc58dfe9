import { usageError } from "./errors.js";
import { Link } from "./link.js";
import type { LoadNews, Query, Route } from "./messages.js";
import type * as api from "./openai.js";
import type { EngineInfo, EngineLogLevel, EngineOptions, EngineStats, Model } from "./options.js";
import { placeOf } from "./place.js";
import { compileEngine } from "./wasm.js";

function logToConsole(level: EngineLogLevel, text: string): void {
  console[level === "warning" ? "warn" : level](`plait: ${text}`);
}

async function lastOf<Value>(values: AsyncIterable<Value>): Promise<Value> {
  let last;
  for await (const value of values) last = value;
  return last as Value;
}

function unlessAborted<Value>(promise: Promise<Value>, signal?: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();
    void promise.then(resolve, reject).then(() => signal?.removeEventListener("abort", abort));
  });
}

function bodyOf(request: object): string {
  if (typeof request !== "object" || !request) throw usageError("The request must be an object.");
  const { extra_body: extra, ...fields } = request as api.GenerationFields;
  const { enable_thinking: thinks, ...others } = extra ?? {};
  const body: Partial<api.ChatCompletionRequestBase> = { ...fields, ...others };
  if (thinks !== undefined && thinks !== null) {
    body.chat_template_kwargs = { enable_thinking: thinks, ...body.chat_template_kwargs };
  }
  return JSON.stringify(body);
}

/** One loaded model, in a worker of its own. Requests that overlap are batched. */
export class Engine {
  readonly chat = {
    completions: {
      create: this.route("/v1/chat/completions") as api.Create<
        api.ChatCompletionRequestBase,
        api.ChatCompletion,
        api.ChatCompletionChunk
      >,
    },
  };
  readonly completions = {
    create: this.route("/v1/completions") as api.Create<
      api.CompletionCreateParamsBase,
      api.Completion,
      api.Completion
    >,
  };
  readonly embeddings = {
    create: this.route("/v1/embeddings") as (
      request: api.EmbeddingCreateParams,
      options?: api.RequestOptions,
    ) => Promise<api.CreateEmbeddingResponse>,
  };
  readonly rerank = this.route("/v1/rerank") as (
    request: api.RerankRequest,
    options?: api.RequestOptions,
  ) => Promise<api.RerankResponse>;

  private constructor(private readonly link: Link, readonly info: EngineInfo) {}

  /** @internal */
  static async create(model: Model, options: EngineOptions): Promise<Engine> {
    const { onProgress, signal, onLog = logToConsole, workerUrl, ...settings } = options;
    const [place, code] = await unlessAborted(Promise.all([placeOf(model), compileEngine()]), signal);
    const link = new Link(workerUrl, onLog);
    try {
      await link.start();
      let info: EngineInfo | undefined;
      const { scriptUrl } = link;
      for await (const news of link.call<LoadNews>({ method: "load", place, settings, code, scriptUrl }, signal)) {
        if ("info" in news) info = news.info;
        else onProgress?.(news.progress);
      }
      return new Engine(link, info as EngineInfo);
    } catch (error) {
      await link.close(); // This also stops a download or a load.
      throw error;
    }
  }

  tokenize(
    request:
      | { prompt: string; add_special_tokens?: boolean }
      | Pick<api.ChatCompletionRequestBase, "messages" | "tools">,
  ): Promise<{ tokens: number[]; count: number }> {
    return this.query("/tokenize", request);
  }

  detokenize(request: { tokens: number[] }): Promise<{ prompt: string }> {
    return this.query("/detokenize", request);
  }

  stats(): Promise<EngineStats> {
    return this.query("/stats", {});
  }

  /** Ends the worker, which frees all memory. Unfinished calls fail. */
  close(): Promise<void> {
    return this.link.close();
  }

  private async query<Reply>(path: Query, request: object): Promise<Reply> {
    return lastOf(this.link.call<Reply>({ method: "query", path, body: bodyOf(request) }));
  }

  private route(path: Route): unknown {
    return async (request: { stream?: boolean }, options?: api.RequestOptions) => {
      const values = this.link.call({ method: "request", path, body: bodyOf(request) }, options?.signal);
      await values.next(); // A bad request throws here.
      return request.stream ? values : lastOf(values);
    };
  }
}

/** Plans the model's memory, downloads what is not stored, and loads it. */
export function createEngine(model: Model, options: EngineOptions = {}): Promise<Engine> {
  return Engine.create(model, options);
}
