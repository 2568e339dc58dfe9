// The requests and replies of OpenAI's API, with the server's additions.

type Nullable<Fields> = { [Name in keyof Fields]?: Fields[Name] | null };

export interface RequestOptions {
  /** An abort ends the answer, and the call or the stream throws the signal's reason. */
  signal?: AbortSignal | null;
}

/** Leaving the loop ends the answer. */
export type Stream<Chunk> = AsyncGenerator<Chunk, void, void>;

export interface Create<Request, Reply, Chunk> {
  (request: Request & { stream: true }, options?: RequestOptions): Promise<Stream<Chunk>>;
  (request: Request & { stream?: false | null }, options?: RequestOptions): Promise<Reply>;
  (request: Request, options?: RequestOptions): Promise<Stream<Chunk> | Reply>;
}

export type ResponseFormat = {
  type: "text" | "json_object" | "json_schema" | "regex" | "grammar";
  json_schema?: { name?: string; description?: string; strict?: boolean | null; schema?: object };
  schema?: object | string;
  regex?: string;
  grammar?: string;
};

export interface GenerationFields
  extends Nullable<{
    model: string;
    stream: boolean;
    stream_options: { include_usage?: boolean };
    n: number;
    best_of: number;
    seed: number;
    temperature: number;
    top_p: number;
    top_k: number;
    min_p: number;
    frequency_penalty: number;
    presence_penalty: number;
    repetition_penalty: number;
    logit_bias: Record<string, number>;
    max_tokens: number;
    min_tokens: number;
    stop: string | string[];
    stop_token_ids: number[];
    ignore_eos: boolean;
    response_format: ResponseFormat;
    cache_salt: string;
    user: string;
    /** Its fields join the request's. */
    extra_body: { enable_thinking?: boolean | null } & Record<string, unknown>;
  }> {}

export interface ChatCompletionTool {
  type: "function";
  function: { name: string; description?: string; parameters?: object; strict?: boolean | null };
}

export interface ChatCompletionMessageToolCall {
  id: string;
  type: "function";
  function: { name: string; arguments: string };
}

export interface ChatCompletionMessageParam {
  /** Any string compiles, so that a list of messages needs no annotation. */
  role: "system" | "developer" | "user" | "assistant" | "tool" | (string & {});
  content?: string | { type: "text"; text: string }[] | null;
  name?: string;
  reasoning_content?: string | null;
  tool_calls?: ChatCompletionMessageToolCall[];
  tool_call_id?: string;
}

export interface ChatCompletionRequestBase
  extends GenerationFields,
    Nullable<{
      max_completion_tokens: number;
      logprobs: boolean;
      top_logprobs: number;
      tools: ChatCompletionTool[];
      tool_choice: "none" | "auto" | "required" | { type: "function"; function: { name: string } };
      parallel_tool_calls: boolean;
      reasoning_effort: string;
      thinking_token_budget: number;
      chat_template_kwargs: Record<string, unknown>;
      add_generation_prompt: boolean;
      continue_final_message: boolean;
    }> {
  messages: ChatCompletionMessageParam[];
}
export type ChatCompletionRequestStreaming = ChatCompletionRequestBase & { stream: true };
export type ChatCompletionRequestNonStreaming = ChatCompletionRequestBase & { stream?: false | null };
export type ChatCompletionRequest = ChatCompletionRequestStreaming | ChatCompletionRequestNonStreaming;

export interface TokenUsage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details?: { cached_tokens: number };
}

/** Only MLCEngine gives "abort". */
export type ChatCompletionFinishReason = "stop" | "length" | "tool_calls" | "abort";

export interface TopLogprob {
  token: string;
  logprob: number;
  bytes: number[] | null;
}

export interface ChatLogprobs {
  content: (TopLogprob & { top_logprobs: TopLogprob[] })[] | null;
}

interface Envelope<Choice> {
  id: string;
  object: string;
  created: number;
  model: string;
  choices: Choice[];
}

export interface ChatCompletionMessage {
  role: "assistant";
  content: string | null;
  reasoning_content?: string | null;
  tool_calls?: ChatCompletionMessageToolCall[];
}

export interface ChatCompletion<Usage = TokenUsage>
  extends Envelope<{
    index: number;
    message: ChatCompletionMessage;
    finish_reason: ChatCompletionFinishReason;
    logprobs: ChatLogprobs | null;
  }> {
  usage: Usage;
}

export interface ChatCompletionChunk<Usage = TokenUsage>
  extends Envelope<{
    index: number;
    delta: Partial<Omit<ChatCompletionMessage, "tool_calls">> & {
      tool_calls?: {
        index: number;
        id?: string;
        type?: "function";
        function?: { name?: string; arguments?: string };
      }[];
    };
    finish_reason: ChatCompletionFinishReason | null;
    logprobs?: ChatLogprobs | null;
  }> {
  usage?: Usage | null;
}

export interface CompletionCreateParamsBase
  extends GenerationFields,
    Nullable<{ logprobs: number; echo: boolean; suffix: string; add_special_tokens: boolean }> {
  prompt: string | string[] | number[] | number[][];
}
export type CompletionCreateParamsStreaming = CompletionCreateParamsBase & { stream: true };
export type CompletionCreateParamsNonStreaming = CompletionCreateParamsBase & { stream?: false | null };
export type CompletionCreateParams = CompletionCreateParamsStreaming | CompletionCreateParamsNonStreaming;

export interface CompletionLogprobs {
  tokens: string[];
  token_logprobs: (number | null)[];
  top_logprobs: (Record<string, number> | null)[];
  text_offset: number[];
}

/** A stream's chunks have this form too. */
export interface Completion<Usage = TokenUsage, Logprobs = CompletionLogprobs>
  extends Envelope<{
    index: number;
    text: string;
    finish_reason: ChatCompletionFinishReason | null;
    logprobs: Logprobs | null;
  }> {
  usage?: Usage | null;
}

export interface EmbeddingCreateParams
  extends Nullable<{ model: string; dimensions: number; encoding_format: "float"; truncate: boolean; user: string }> {
  input: string | string[] | number[] | number[][];
}

export interface CreateEmbeddingResponse<Usage = unknown> {
  object: "list";
  model: string;
  data: { object: "embedding"; index: number; embedding: number[] }[];
  usage: { prompt_tokens: number; total_tokens: number } & Usage;
}

export interface RerankRequest {
  query: string;
  documents: string[];
  top_n?: number;
}

export interface RerankResponse {
  results: { index: number; relevance_score: number }[];
}
