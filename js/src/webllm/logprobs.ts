// WebLLM's text completions take and give logprobs as chats do.
import type * as api from "../openai.js";

export type CompletionRequest = Omit<api.CompletionCreateParamsBase, "logprobs"> & {
  logprobs?: boolean | number | null;
  top_logprobs?: number | null;
};

export function inOpenAiForm({ logprobs, top_logprobs: top, ...fields }: CompletionRequest) {
  return { ...fields, logprobs: logprobs === true ? top ?? 0 : logprobs === false ? null : logprobs };
}

function entryOf([token, logprob]: [string, number]): api.TopLogprob {
  const isPartial = /^bytes:(\\x[\da-f]{2})+$/.test(token);
  const bytes = isPartial
    ? Uint8Array.from(token.split("\\x").slice(1), (digits) => parseInt(digits, 16))
    : new TextEncoder().encode(token);
  return { token: isPartial ? new TextDecoder().decode(bytes) : token, logprob, bytes: [...bytes] };
}

/** It leaves out the tokens of an echoed text. */
export function inChatForm(lists: api.CompletionLogprobs, request: CompletionRequest): api.ChatLogprobs {
  const echoed = request.echo && typeof request.prompt === "string" ? [...request.prompt].length : 0;
  const count = inOpenAiForm(request).logprobs ?? 0;
  const content = lists.tokens.flatMap((token, at) => {
    const logprob = lists.token_logprobs[at];
    if (logprob === null || lists.text_offset[at] < echoed) return [];
    const top = Object.entries(lists.top_logprobs[at] ?? {}).sort(([, a], [, b]) => b - a);
    return { ...entryOf([token, logprob]), top_logprobs: top.slice(0, count).map(entryOf) };
  });
  return { content };
}
