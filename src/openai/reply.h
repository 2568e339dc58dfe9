// The engine's outputs for one request, as OpenAI's JSON: whole, or as server-sent events.
#pragma once
#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "openai/answer_parser.h"
#include "openai/logprobs.h"
#include "openai/request.h"

namespace plait::openai {

// Returns OpenAI's error object for an HTTP status. `field` and `code` may be empty.
std::string error_json(int status, std::string_view message, std::string_view field = {},
                       std::string_view code = {});
void write_usage(JsonWriter& json, const Usage& usage);

class Reply {
 public:
  // The request's prompts must be tokenized and accepted by the engine. The vocabulary must outlive
  // the reply.
  Reply(CompletionRequest request, std::string_view model, const Vocabulary& vocabulary);

  // Takes an output that is no error, for the prompt of that index. A streamed reply appends to
  // `out` each time; any other appends its whole body once it is finished.
  void add(size_t prompt, const RequestOutput& output, std::string& out);

  // While set, a stream gathers each choice's tokens into one chunk, so that a slow reader costs no
  // more memory than a reply that is not streamed.
  void set_reader_is_behind(bool is_behind) { reader_is_behind_ = is_behind; }

  bool finished() const { return unfinished_prompts_ == 0; }
  size_t held_back_bytes() const { return held_back_bytes_; }  // Not yet written.
  const std::string& id() const { return id_; }
  const Usage& usage() const { return usage_; }  // It counts the finished prompts' tokens.

 private:
  // Holds the part of one choice that has not been written yet.
  struct Choice {
    LogprobsWriter logprobs;
    AnswerParser parser;
    ParsedAnswer answer;
    std::string_view finish_reason;  // It is empty until the sample ends.
    size_t bytes = 0;
    bool has_begun = false;
  };

  void add_sample(size_t prompt, const SampleOutput& sample, std::string& out);
  void forget_written(Choice& choice);
  void write_chat_events(size_t index, bool is_first, std::string& out);
  void write_message(JsonWriter& json, const ParsedAnswer& answer) const;
  void write_calls(JsonWriter& json, std::span<const ParsedAnswer::Call> calls) const;
  void write_choice(JsonWriter& json, size_t index);
  void write_envelope(std::string& out, bool with_usage, const auto& write_choices) const;
  void write_event(std::string& out, bool with_usage, const auto& write_choices) const;
  void write_end(std::string& out);

  CompletionRequest request_;
  std::string id_;
  std::string model_;
  std::time_t created_;
  std::vector<Choice> choices_;                         // They go by prompt, then sample.
  std::vector<std::vector<Logprobs>> prompt_logprobs_;  // Each is freed when its prompt ends.
  size_t unfinished_prompts_;
  size_t held_back_bytes_ = 0;
  bool reader_is_behind_ = false;
  Usage usage_;
};

}  // namespace plait::openai
