// The body of /v1/chat/completions or /v1/completions, as a typed request.
//
// A request takes these forms in turn. Its JSON is a Body, which parse_request() reads into a
// CompletionRequest. tokenize_prompts() adds the token ids. A Task (api/task.h) then submits one
// plait::Request to the engine for each prompt, and has a Reply write their outputs as JSON.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "api/media/image_reader.h"
#include "chat/prepare.h"

namespace plait::api::openai {

enum class Endpoint { chat, completions };

inline constexpr int kMaxPrompts = 2048;
inline constexpr int kMaxSamples = 16'384;  // This counts all of a request's prompts.

// The client gives the text or the tokens. tokenize_prompts() fills in the other if it is needed.
struct Prompt {
  std::string text;
  std::vector<TokenId> tokens;
};

// Reads a text, token ids, or a list of either.
std::vector<Prompt> read_prompts(const Field& field);

// Each prompt becomes one request to the engine, all with the same config.
struct CompletionRequest {
  Endpoint endpoint = Endpoint::completions;
  std::string model;
  std::vector<Prompt> prompts;
  GenerationConfig config;
  // This keeps the compiled constraint cached, or the thread that submits might compile it again.
  std::shared_ptr<const grammar::Grammar> grammar;

  // These are for chat. tokenize_prompts() makes the prompt and `form` from the first three.
  Conversation conversation;
  std::vector<ToolDefinition> tools;
  ToolChoice tool_choice;
  std::set<std::string> custom_tools;  // Their names.
  std::shared_ptr<const chat::AnswerForm> form = std::make_shared<const chat::AnswerForm>();
  bool starts_new_text = false;
  std::vector<int> cache_breakpoints;
  ImageReader image_reader;
  std::vector<ImageSpan> images;

  std::optional<Infill> infill;  // If it is set, each prompt's text ends the prefix of this gap.

  bool stream = false;
  bool include_usage = false;
  bool echo = false;
  bool add_special_tokens = true;

  std::string max_tokens_field = "max_tokens";  // Errors use the name that the client used.
  std::vector<std::string> unknown_fields;      // They had no effect, and deserve a warning.

  std::int64_t samples() const { return std::ssize(prompts) * config.best_of.value_or(config.n); }
};

// Checks types and how fields combine; the engine checks ranges. Throws RequestError.
CompletionRequest parse_request(Endpoint endpoint, std::string_view body,
                                Fetches* fetches = nullptr);

ChatRequest take_chat_request(CompletionRequest& request);

// Takes time in proportion to the prompts and the tools. Throws RequestError or FetchesPending.
void tokenize_prompts(CompletionRequest& request, const Engine& engine);

// Rewrites the engine's error for the prompt of that index to name fields as the client did.
RequestError with_wire_names(const RequestError& error, const CompletionRequest& request,
                             size_t prompt);

}  // namespace plait::api::openai
