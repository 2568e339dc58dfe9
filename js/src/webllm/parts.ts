// WebLLM's names for the parts of requests and replies.
import type * as api from "../openai.js";

type Message<Role> = api.ChatCompletionMessageParam & { role: Role };

export type ChatCompletionRole = "system" | "user" | "assistant" | "tool";
export type ChatCompletionSystemMessageParam = Message<"system">;
export type ChatCompletionUserMessageParam = Message<"user">;
export type ChatCompletionAssistantMessageParam = Message<"assistant">;
export type ChatCompletionToolMessageParam = Message<"tool">;
export type ChatCompletionContentPartText = { type: "text"; text: string };
export type ChatCompletionContentPart = ChatCompletionContentPartText;

export type FunctionDefinition = api.ChatCompletionTool["function"];
export type FunctionParameters = Record<string, unknown>;
export type ChatCompletionToolChoiceOption = NonNullable<api.ChatCompletionRequestBase["tool_choice"]>;
export type ChatCompletionNamedToolChoice = Exclude<ChatCompletionToolChoiceOption, string>;

export type ChatCompletionTokenLogprob = NonNullable<api.ChatLogprobs["content"]>[number];
export type CompletionChoice = api.Completion<unknown, api.ChatLogprobs>["choices"][number];
export type Embedding = api.CreateEmbeddingResponse["data"][number];
