// What is asked of an engine, and what it gives back.
#pragma once
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/image.h"

namespace plait {

using TokenId = std::int32_t;
using RequestId = std::uint64_t;

// The texts that an answer may be. docs/structured-output.md gives the syntaxes and their limits.
struct Constraint {
  enum class Kind {
    json_schema,   // JSON that is valid under the schema in `source`.
    regex,         // Text that `source` matches from start to end.
    grammar,       // Text that the rule `root` of the EBNF in `source` derives.
    text,          // `source` itself.
    text_without,  // Any text that does not contain `source`. If that is empty, any at all.
    sequence,      // Each of `parts` in turn. With none, the empty text.
    choice,        // One of `parts`.
    repetition,    // The sequence of `parts` any number of times, or not at all.
  };

  Kind kind = Kind::sequence;
  std::string source;
  std::vector<Constraint> parts;
  std::string field;  // What errors call it. If empty, the enclosing one's, or "constraint".

  static Constraint json_object() { return {Kind::json_schema, R"({"type":"object"})"}; }
};

// Unset sampling values come from the model's generation_config.json, or else do nothing.
struct GenerationConfig {
  int n = 1;
  // Generates this many samples and gives the `n` with the highest mean logprob, best first. If it
  // is above `n`, they all come whole, in the request's last output.
  std::optional<int> best_of;
  // A ceiling: an answer also ends where the context does. -1 is no ceiling, and 0 only scores the
  // prompt.
  std::optional<int> max_tokens;

  std::optional<float> temperature;  // 0 is greedy.
  std::optional<float> top_p;        // 0 is greedy.
  std::optional<int> top_k;          // 0 and -1 turn it off.
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;  // Counts the prompt's tokens and the answer's.
  float presence_penalty = 0;               // These two count only the answer's tokens.
  float frequency_penalty = 0;
  std::map<TokenId, float> logit_bias;
  std::optional<std::uint64_t> seed;  // By default, the seed is random.

  std::vector<std::string> stop;
  std::vector<TokenId> stop_token_ids;
  bool ignore_eos = false;  // Runs past the model's own end ids, but not past the two above.

  // End ids can come only where the constraint is met. Stops and max_tokens may cut it short.
  std::optional<Constraint> constraint;
  // Special tokens, by spelling, that appear in the text and that a constraint may spell out, such
  // as "<think>". End ids, and spellings that are no special token, make no difference here.
  std::vector<std::string> markers;

  // If set, each token of the answer, or of the prompt, comes with its logprob and with this many
  // of the likeliest tokens at its place.
  std::optional<int> logprobs;
  std::optional<int> prompt_logprobs;

  std::string cache_salt;  // Only requests with equal salts share cached prefixes.

  // While presence_penalty or frequency_penalty is 0, the model's default applies, unless these say
  // that the 0 is meant.
  bool presence_penalty_is_set = false;
  bool frequency_penalty_is_set = false;

  // No end id, stop id or stop string ends the answer before it has this many tokens. A constraint
  // that lets nothing more follow still does.
  std::optional<int> min_tokens;
  // Once the model has thought for this many tokens, its thinking is closed and it must answer. -1
  // lifts the engine's default. It does nothing for a model that does not think.
  std::optional<int> thinking_token_budget;

  std::string adapter;  // The name of one of EngineConfig::lora_modules, or empty for none.
};

// The tokens of a prompt that stand for an image. The image's embeddings replace those of the
// model's placeholder tokens among them, which must be as many and as grouped as the model's
// processor makes them. Any others, such as the markers between tiles, stay tokens.
struct ImageSpan {
  Image image;
  int start = 0;  // An index into the prompt.
  int length = 0;
};

struct Request {
  RequestId id = 0;  // The caller's choice, unique among the engine's unfinished requests.
  std::vector<TokenId> prompt;
  GenerationConfig config;
  // Set it for a chat reply, which does not continue the prompt's text. SentencePiece-style
  // tokenizers then drop its leading space.
  bool starts_new_text = false;
  // The engine is fair between clients. Requests with the same value, such as the prompts of one
  // list, count as one client and start in their order. If it is unset, the request is its own.
  std::optional<std::uint64_t> client;
  // Up to two lengths of the prompt from which later requests are likely to go on. A recurrent
  // model keeps snapshots there, and not at the prompt's end. They never change the answer.
  std::vector<int> cache_breakpoints;
  // They ascend and do not overlap. A placeholder token outside of them is a token like any other.
  std::vector<ImageSpan> images;
};

// How to cut an embedding's input that is too long. The special tokens around it stay.
struct Truncation {
  std::optional<int> max_tokens;  // By default, as many as the model takes.
  bool keeps_end = false;         // Cuts the start off, and not the end.
};

struct EmbeddingRequest {
  RequestId id = 0;  // No unfinished request of either kind may have the same id.
  std::vector<TokenId> input;
  std::optional<int> dimensions;  // Keeps this many of the vector's first values, then normalizes.
  std::optional<std::uint64_t> client;  // It works as Request::client does.
  // For a reranker with token types: the tokens from this one on have the second type.
  std::optional<int> second_type_from;
};

// What a reranker scores. If the two are too long together, the longer is cut first.
struct TextPair {
  std::string_view query;
  std::string_view document;
  // It replaces the model's default prompt, which tells Qwen3-Reranker what counts as relevant.
  std::optional<std::string_view> instruction;
  std::optional<int> max_document_tokens;
  bool may_truncate = true;
};

// Logprobs are the raw model's, before bias, penalties, temperature and filters. They are finite.
struct TokenLogprob {
  TokenId token;
  float logprob;

  bool operator==(const TokenLogprob&) const = default;
};

struct Logprobs {
  TokenLogprob chosen;
  std::vector<TokenLogprob> top;  // Likeliest first.

  bool operator==(const Logprobs&) const = default;
};

enum class FinishReason {
  stop_token,   // The last token is an end id or one of stop_token_ids. It adds no text.
  stop_string,  // The text ends just before the match.
  length,       // max_tokens, the context window or the KV cache is used up.
  complete,     // The text meets the constraint, which lets nothing follow it.
};

// What one sample gained in a step.
struct SampleOutput {
  int index = 0;     // It is from 0 to n - 1.
  std::string text;  // Valid UTF-8. It lags the tokens while a character or a stop may be forming.
  std::vector<TokenId> tokens;
  std::vector<Logprobs> logprobs;             // One for each token, if asked for.
  std::optional<FinishReason> finish_reason;  // Set in the sample's last output.
  std::string stop_string;                    // The one that matched, if that is the reason.
};

struct Usage {
  int prompt_tokens = 0;
  int cached_tokens = 0;               // Prompt tokens that came from the prefix cache.
  std::int64_t completion_tokens = 0;  // Sums all samples, even those that best_of drops.

  double queue_seconds = 0;        // From arrival to the start of the request's first step.
  double first_token_seconds = 0;  // From arrival to its first token.
  // The mean time between two tokens of one sample. Unset if no sample has two.
  std::optional<double> seconds_per_token;
};

// What one request gained in a step.
struct RequestOutput {
  RequestId id = 0;
  // If asked for, in the request's first output: one for each prompt token but the first.
  std::vector<Logprobs> prompt_logprobs;
  std::vector<SampleOutput> samples;
  // Only an EmbeddingRequest's output has one. A reranker's is one number: the logit of relevance.
  std::vector<float> embedding;

  bool finished = false;  // This is the request's last output, and the two below are set.
  Usage usage;
  std::string error;        // Why the request broke off, or empty. Other requests are unaffected.
  std::string error_field;  // Names the field at fault, if any, as RequestError::field() does.
};

}  // namespace plait
