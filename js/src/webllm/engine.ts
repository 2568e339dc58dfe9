// WebLLM's engine, over one of plait's for each model.
import type { Engine } from "../engine.js";
import { createEngine } from "../engine.js";
import { usageError } from "../errors.js";
import type * as api from "../openai.js";
import type { Progress } from "../options.js";
import type { AppConfig, ChatOptions, InitProgressCallback, LogLevel, MLCEngineConfig } from "./config.js";
import type { CompletionUsage, Request } from "./generation.js";
import { Generation } from "./generation.js";
import type { CompletionRequest } from "./logprobs.js";
import { LOG_LEVELS, optionsOf, recordOf, unsupported } from "./mapping.js";

const DOWNLOAD_SHARE = 0.9;

interface Slot {
  id: string;
  engine: Engine;
  system?: string;
  last?: Generation;
}

interface Adapter {
  limits: { maxStorageBufferBindingSize: number };
  info?: { vendor: string };
}

const gpuAdapter = async () =>
  (globalThis.navigator as { gpu?: { requestAdapter(): Promise<Adapter | null> } } | undefined)?.gpu?.requestAdapter();

export class MLCEngine {
  readonly chatCompletion = this.generate.bind(this) as api.Create<
    api.ChatCompletionRequestBase,
    api.ChatCompletion<CompletionUsage>,
    api.ChatCompletionChunk<CompletionUsage>
  >;
  readonly completion = this.generate.bind(this) as api.Create<
    CompletionRequest,
    api.Completion<CompletionUsage, api.ChatLogprobs>,
    api.Completion<CompletionUsage, api.ChatLogprobs>
  >;
  readonly chat = { completions: { create: this.chatCompletion } };
  readonly completions = { create: this.completion };
  readonly embeddings = { create: this.embedding.bind(this) };

  private readonly config: MLCEngineConfig;
  private readonly slots = new Map<string, Slot>();
  private readonly running = new Set<Generation>();
  private loading?: AbortController;

  constructor(config: MLCEngineConfig = {}) {
    this.config = { ...config };
    this.setLogitProcessorRegistry(config.logitProcessorRegistry);
  }

  setAppConfig(appConfig: AppConfig): void {
    this.config.appConfig = appConfig;
  }

  setInitProgressCallback(callback?: InitProgressCallback): void {
    this.config.initProgressCallback = callback;
  }

  getInitProgressCallback(): InitProgressCallback | undefined {
    return this.config.initProgressCallback;
  }

  /** It holds from the next reload(). */
  setLogLevel(logLevel: LogLevel): void {
    this.config.logLevel = logLevel;
  }

  setLogitProcessorRegistry(registry?: Map<string, unknown>): void {
    if (registry?.size) throw unsupported("logit processors", "Use logit_bias or response_format.");
  }

  /** If unload() or another reload() comes first, this one returns with nothing loaded. */
  async reload(modelId: string | string[], chatOpts?: ChatOptions | ChatOptions[]): Promise<void> {
    const [ids, given] = [[modelId].flat(), chatOpts && [chatOpts].flat()];
    if (given && given.length !== ids.length) {
      throw usageError(`There are ${ids.length} models, but options for ${given.length}.`);
    }
    if (new Set(ids).size < ids.length) throw usageError(`The models must differ: ${ids.join(", ")}.`);
    const unloaded = this.unload();
    const { signal } = (this.loading = new AbortController());
    await unloaded;
    try {
      for (const [index, id] of ids.entries()) await this.load(id, given?.[index], signal);
    } catch (error) {
      if (signal.aborted) return;
      await this.unload(); // Nobody could free the models before it, if CreateMLCEngine() throws.
      throw error;
    }
  }

  async unload(): Promise<void> {
    this.loading?.abort();
    const slots = [...this.slots.values()];
    this.slots.clear();
    await Promise.all(slots.map(({ engine }) => engine.close()));
  }

  async embedding(
    request: api.EmbeddingCreateParams,
    options?: api.RequestOptions,
  ): Promise<api.CreateEmbeddingResponse<{ extra: { prefill_tokens_per_s: number } }>> {
    const [{ id, engine }, started] = [this.slotOf(request.model), performance.now()];
    const reply = await engine.embeddings.create(request, options);
    const extra = { prefill_tokens_per_s: (1000 * reply.usage.prompt_tokens) / (performance.now() - started) };
    return { ...reply, model: id, usage: { ...reply.usage, extra } };
  }

  /** Each answer under way ends with what it has, and the finish reason "abort". */
  async interruptGenerate(): Promise<void> {
    for (const generation of this.running) generation.interrupt();
    this.running.clear();
  }

  async getMessage(modelId?: string): Promise<string> {
    return this.slotOf(modelId).last?.text ?? "";
  }

  /** A request holds its whole conversation, so there is only the last message to forget. */
  async resetChat(_keepStats?: boolean, modelId?: string): Promise<void> {
    if (this.slots.size > 0) this.slotOf(modelId).last = undefined;
  }

  async runtimeStatsText(modelId?: string): Promise<string> {
    const extra = this.slotOf(modelId).last?.usage?.extra;
    const speed = (value = 0) => `${value.toFixed(4)} tokens/sec`;
    return `prefill: ${speed(extra?.prefill_tokens_per_s)}, decoding: ${speed(extra?.decode_tokens_per_s)}`;
  }

  /** With no GPU it gives WebGPU's default. */
  async getMaxStorageBufferBindingSize(): Promise<number> {
    return (await gpuAdapter())?.limits.maxStorageBufferBindingSize ?? 2 ** 27;
  }

  async getGPUVendor(): Promise<string> {
    return (await gpuAdapter())?.info?.vendor ?? "";
  }

  async forwardTokensAndSample(): Promise<number> {
    throw unsupported("forwardTokensAndSample()", "Give completions.create() token ids as its prompt.");
  }

  private async load(id: string, given: ChatOptions | undefined, signal: AbortSignal): Promise<void> {
    const { appConfig, logLevel, engineOptions } = this.config;
    const record = recordOf(id, appConfig);
    const { options, system } = optionsOf(record, given);
    const started = performance.now();
    const report = (progress: number, text: string) =>
      this.config.initProgressCallback?.({ progress, timeElapsed: (performance.now() - started) / 1000, text });
    let downloaded = 0;
    // Programs take a progress of 1 to mean that the model is ready.
    const onProgress = ({ stage, loaded, total, text }: Progress) => {
      const part = total && loaded / total;
      if (stage === "downloading") downloaded = DOWNLOAD_SHARE * part;
      report(downloaded + (stage === "loading" ? (0.99 - downloaded) * part : 0), text);
    };
    const level = logLevel && { logLevel: LOG_LEVELS[logLevel] };
    const engine = await createEngine(record.model, { ...engineOptions, ...level, ...options, onProgress, signal });
    if (signal.aborted) return engine.close();
    this.slots.set(id, { id, engine, system });
    report(1, `Finish loading on ${engine.info.deviceDescription}`); // Programs look for these words.
  }

  private slotOf(id?: string | null): Slot {
    const slot = this.slots.size === 1 ? [...this.slots.values()][0] : this.slots.get(id ?? "");
    if (slot) return slot;
    if (this.slots.size === 0) throw usageError("No model is loaded. Call reload() first, and wait for it.");
    throw usageError(`Set model to one of ${[...this.slots.keys()].join(", ")}.`);
  }

  private async generate(request: Request, options?: api.RequestOptions): Promise<unknown> {
    const slot = this.slotOf(request.model);
    const { enable_latency_breakdown: wantsBreakdown, ...extra } = request.extra_body ?? {};
    if (wantsBreakdown) throw unsupported("enable_latency_breakdown", "usage.extra has the times of an answer.");
    const body = { ...request, extra_body: extra };
    if ("messages" in body && slot.system !== undefined && body.messages[0]?.role !== "system") {
      body.messages = [{ role: "system", content: slot.system }, ...body.messages];
    }
    const generation = (slot.last = new Generation(slot.engine, slot.id, body));
    this.running.add(generation);
    return generation.run(options?.signal, () => this.running.delete(generation));
  }
}

export type MLCEngineInterface = MLCEngine;

export async function CreateMLCEngine(
  modelId: string | string[],
  engineConfig?: MLCEngineConfig,
  chatOpts?: ChatOptions | ChatOptions[],
): Promise<MLCEngine> {
  const engine = new MLCEngine(engineConfig);
  await engine.reload(modelId, chatOpts);
  return engine;
}
