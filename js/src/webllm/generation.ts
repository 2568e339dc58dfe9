// One answer as WebLLM gives it: timed, and whole up to the point at which it is interrupted.
import type { Engine } from "../engine.js";
import type * as api from "../openai.js";
import type { CompletionRequest } from "./logprobs.js";
import { inChatForm, inOpenAiForm } from "./logprobs.js";

export interface CompletionUsage extends api.TokenUsage {
  extra: {
    e2e_latency_s: number;
    prefill_tokens_per_s: number;
    decode_tokens_per_s: number;
    time_to_first_token_s: number;
    time_per_output_token_s: number;
  };
}

export type Request = api.ChatCompletionRequestBase | CompletionRequest;
type Choice = { index: number } & Record<string, unknown>;
type Chunk = Omit<api.Completion, "choices"> & { choices: Choice[] };

const GROWING_TEXTS = ["content", "reasoning_content", "text", "arguments"];

// Texts and lists grow, and a tool call grows at its index.
function merge(whole: Record<string, unknown>, part: object): void {
  for (const [key, value] of Object.entries(part)) {
    const known = whole[key];
    if (value === null) {
      whole[key] ??= null;
    } else if (key === "tool_calls") {
      const calls = (whole[key] ??= []) as Record<string, unknown>[];
      for (const { index, ...call } of value) merge((calls[index] ??= {}), call);
    } else if (Array.isArray(value)) {
      ((whole[key] ??= []) as unknown[]).push(...value);
    } else if (typeof value === "object") {
      merge((whole[key] ??= {}) as Record<string, unknown>, value);
    } else {
      whole[key] = GROWING_TEXTS.includes(key) ? `${known ?? ""}${value}` : value;
    }
  }
}

export class Generation {
  usage?: CompletionUsage;
  private readonly controller = new AbortController();
  private readonly choices: Choice[] = [];
  private readonly started = performance.now();
  private firstToken?: number;
  private isInterrupted = false;
  private envelope: Omit<Chunk, "choices">;

  constructor(private readonly engine: Engine, private readonly model: string, private readonly request: Request) {
    const object = this.isChat ? "chat.completion.chunk" : "text_completion";
    this.envelope = { id: "", object, created: Math.floor(Date.now() / 1000), model };
  }

  /** The first choice's, so far. */
  get text(): string {
    return this.choices[0] ? this.textOf(this.choices[0]) : "";
  }

  interrupt(): void {
    this.isInterrupted = true;
    this.controller.abort();
  }

  async run(signal: AbortSignal | null | undefined, onEnd: () => void): Promise<unknown> {
    const abort = () => this.controller.abort(signal?.reason);
    const end = () => {
      signal?.removeEventListener("abort", abort);
      onEnd();
    };
    signal?.addEventListener("abort", abort);
    if (signal?.aborted) abort();

    const { create } = this.isChat ? this.engine.chat.completions : this.engine.completions;
    const fields = "messages" in this.request ? this.request : inOpenAiForm(this.request);
    const body = { ...fields, stream: true, stream_options: { include_usage: true } };
    const source = await (create as (request: unknown, options: api.RequestOptions) => Promise<unknown>)(body, {
      signal: this.controller.signal,
    }).catch((error) => {
      if (this.isInterrupted) return [];
      end();
      throw error;
    });
    const chunks = this.stream(source as AsyncIterable<Chunk>, end);
    if (this.request.stream) return chunks;
    while (!(await chunks.next()).done);
    return this.whole();
  }

  private get isChat(): boolean {
    return "messages" in this.request;
  }

  private textOf({ text, delta }: Choice): string {
    return (text as string | undefined) ?? (delta as api.ChatCompletionMessage | undefined)?.content ?? "";
  }

  private async *stream(source: AsyncIterable<Chunk>, end: () => void): api.Stream<Chunk> {
    let usage;
    try {
      for await (const { choices, usage: counts, ...envelope } of source) {
        this.envelope = { ...envelope, model: this.model };
        usage = counts ?? usage;
        if (choices.length > 0) yield this.note(choices);
      }
    } catch (error) {
      if (!this.isInterrupted) throw error;
    } finally {
      end();
    }
    const ended = performance.now();
    for (let index = 0; this.isInterrupted && index < Math.max(this.request.n ?? 1, this.choices.length); ++index) {
      if (this.choices[index]?.finish_reason) continue;
      yield this.note([{ index, ...(this.isChat ? { delta: {} } : { text: "" }), finish_reason: "abort" }]);
    }
    this.usage = this.timed(usage ?? (await this.countTokens()), ended);
    if (this.request.stream_options?.include_usage) yield { ...this.envelope, choices: [], usage: this.usage };
  }

  private note(choices: Choice[]): Chunk {
    for (const choice of choices) {
      if (!("messages" in this.request) && choice.logprobs) {
        choice.logprobs = inChatForm(choice.logprobs as api.CompletionLogprobs, this.request);
      }
      merge((this.choices[choice.index] ??= { index: choice.index }), choice);
      const { reasoning_content: reasoning, tool_calls: calls } = (choice.delta ?? {}) as api.ChatCompletionMessage;
      if (this.textOf(choice) || reasoning || calls) this.firstToken ??= performance.now();
    }
    return { ...this.envelope, choices };
  }

  // The engine reports no usage for an answer that was cut short, so its text is tokenized.
  private async countTokens(): Promise<api.TokenUsage> {
    const count = (request: object) =>
      this.engine.tokenize(request as { prompt: string }).then((reply) => reply.count, () => 0);
    const { messages, tools, prompt } = this.request as api.ChatCompletionRequestBase & api.CompletionCreateParamsBase;
    const promptTokens = await count({ messages, tools, prompt });
    const text = this.choices.map((choice) => this.textOf(choice)).join("");
    const written = await count({ prompt: text, add_special_tokens: false });
    return { prompt_tokens: promptTokens, completion_tokens: written, total_tokens: promptTokens + written };
  }

  private timed(usage: api.TokenUsage, ended: number): CompletionUsage {
    const first = Math.min(this.firstToken ?? ended, ended);
    const [prefill, decode] = [(first - this.started) / 1000, (ended - first) / 1000];
    const computed = usage.prompt_tokens - (usage.prompt_tokens_details?.cached_tokens ?? 0);
    const decoded = Math.max(usage.completion_tokens - this.choices.length, 0); // The prefill gives each its first.
    const ratio = (a: number, b: number) => (b > 0 ? a / b : 0);
    const extra = {
      e2e_latency_s: prefill + decode,
      prefill_tokens_per_s: ratio(computed, prefill),
      decode_tokens_per_s: ratio(decoded, decode),
      time_to_first_token_s: prefill,
      time_per_output_token_s: ratio(decode * this.choices.length, decoded),
    };
    return { ...usage, extra };
  }

  private whole(): unknown {
    const choices = this.choices.map(({ delta, ...choice }) => {
      const message = { role: "assistant", content: "", ...(delta as object) } as api.ChatCompletionMessage;
      if (message.tool_calls) message.content ||= null;
      return { logprobs: null, ...choice, ...(this.isChat && { message }) };
    });
    return { ...this.envelope, object: this.envelope.object.replace(".chunk", ""), choices, usage: this.usage };
  }
}
