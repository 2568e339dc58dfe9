// The engine's outputs for one request, as OpenAI's JSON: whole, or as a stream's chunks.
#pragma once
#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/openai/logprobs.h"
#include "api/openai/request.h"
#include "api/task.h"
#include "base/json_writer.h"
#include "chat/event_reader.h"

namespace plait::api::openai {

std::string error_json(const Failure& failure);
void write_usage(JsonWriter& json, const Usage& usage);

class Reply {
 public:
  // The request's prompts must be tokenized and accepted by the engine. The vocabulary must outlive
  // the reply.
  Reply(CompletionRequest request, std::string_view model, const Vocabulary& vocabulary);

  // Takes an output that is no error, for the prompt of that index. A streamed reply appends its
  // chunks to `out`.
  void add(size_t prompt, const RequestOutput& output, StreamEvents& out);
  void keep_alive(StreamEvents& out);
  std::string take_body();  // It is for a finished reply that is not streamed.

  // While set, a stream gathers each choice's tokens into one chunk, so that a slow reader costs no
  // more memory than a reply that is not streamed.
  void set_reader_is_behind(bool is_behind) { reader_is_behind_ = is_behind; }

  bool finished() const { return unfinished_prompts_ == 0; }
  size_t held_back_bytes() const { return held_back_bytes_; }  // Not yet written.
  const std::string& id() const { return id_; }
  const Usage& usage() const { return usage_; }  // It counts the finished prompts' tokens.

 private:
  struct Unwritten {
    std::string reasoning;
    std::string content;
    std::vector<ToolCallDelta> calls;
  };

  // Holds the part of one choice that has not been written yet.
  struct Choice {
    LogprobsWriter logprobs;
    chat::EventReader reader;
    Unwritten answer;
    std::optional<ToolCallDelta> custom_call;  // Its input is inside JSON, so it waits to be whole.
    std::string_view finish_reason;            // It is empty until the sample ends.
    size_t bytes = 0;
    bool has_begun = false;
    bool has_role = false;
  };

  void add_sample(size_t prompt, const SampleOutput& sample, StreamEvents& out);
  void take_events(Choice& choice, const SampleOutput& sample);
  void write_chunks(size_t index, bool even_if_empty, StreamEvents& out);
  void forget_written(Choice& choice);
  void write_chat_events(size_t index, bool even_if_empty, StreamEvents& out);
  void write_message(JsonWriter& json, const Unwritten& answer) const;
  void write_calls(JsonWriter& json, std::span<const ToolCallDelta> calls) const;
  void write_choice(JsonWriter& json, size_t index);
  std::string envelope(bool with_usage, const auto& write_choices) const;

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

}  // namespace plait::api::openai
