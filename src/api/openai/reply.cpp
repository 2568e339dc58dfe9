#include "api/openai/reply.h"

#include <algorithm>
#include <chrono>
#include <variant>

#include "api/custom_tool.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "chat/random_id.h"

namespace plait::api::openai {
namespace {

std::string new_id(Endpoint endpoint) {
  return (endpoint == Endpoint::chat ? "chatcmpl-" : "cmpl-") + chat::random_id(24);
}

std::string_view wire_name(const ChatFinish& finish) {
  if (finish.reason == FinishReason::length) return "length";
  return finish.calls_tools ? "tool_calls" : "stop";
}

std::string_view object_name(const CompletionRequest& request) {
  if (request.endpoint == Endpoint::completions) return "text_completion";
  return request.stream ? "chat.completion.chunk" : "chat.completion";
}

void write_logprobs_and_finish(JsonWriter& json, LogprobsWriter* logprobs,
                               std::string_view finish_reason) {
  json.key("logprobs");
  logprobs ? logprobs->move_to(json) : json.value(nullptr);
  json.key("finish_reason").text_or_null(finish_reason);
}

}  // namespace

std::string error_json(const Failure& failure) {
  const int status = failure.status;
  return json_object([&](JsonWriter& json) {
    json.key("error").object([&] {
      json.member("message", failure.message);
      json.member("type", status >= 500   ? "server_error"
                          : status == 429 ? "rate_limit_error"
                                          : "invalid_request_error");
      json.key("param").text_or_null(failure.field);
      json.key("code").text_or_null(status == 401 ? "invalid_api_key" : failure.code);
    });
  });
}

void write_usage(JsonWriter& json, const Usage& usage) {
  json.object([&] {
    json.member("prompt_tokens", usage.prompt_tokens);
    json.member("completion_tokens", usage.completion_tokens);
    json.member("total_tokens", usage.prompt_tokens + usage.completion_tokens);
    json.key("prompt_tokens_details").object([&] {
      json.member("cached_tokens", usage.cached_tokens);
    });
  });
}

Reply::Reply(CompletionRequest request, std::string_view model, const Vocabulary& vocabulary)
    : request_(std::move(request)),
      id_(new_id(request_.endpoint)),
      model_(model),
      created_(std::chrono::system_clock::to_time_t(std::chrono::system_clock::now())),
      choices_(request_.prompts.size() * request_.config.n,
               Choice{.logprobs = LogprobsWriter(request_.endpoint, vocabulary),
                      .reader = chat::EventReader(request_.form)}),
      prompt_logprobs_(request_.prompts.size()),
      unfinished_prompts_(request_.prompts.size()) {
  if (!request_.echo) request_.prompts = {};
}

// Writes a whole body, or one chunk of a stream.
std::string Reply::envelope(bool with_usage, const auto& write_choices) const {
  return json_object([&](JsonWriter& json) {
    json.member("id", id_);
    json.member("object", object_name(request_));
    json.member("created", created_);
    json.member("model", model_);
    json.key("choices").array([&] { write_choices(json); });
    if (with_usage) {
      write_usage(json.key("usage"), usage_);
    } else if (request_.include_usage) {
      json.member("usage", nullptr);
    }
  });
}

void Reply::add(size_t prompt, const RequestOutput& output, StreamEvents& out) {
  PLAIT_CHECK(!finished() && output.error.empty());
  if (!output.prompt_logprobs.empty()) prompt_logprobs_[prompt] = output.prompt_logprobs;
  for (const SampleOutput& sample : output.samples) add_sample(prompt, sample, out);
  if (!output.finished) return;

  prompt_logprobs_[prompt] = std::vector<Logprobs>();
  usage_.prompt_tokens += output.usage.prompt_tokens;
  usage_.cached_tokens += output.usage.cached_tokens;
  usage_.completion_tokens += output.usage.completion_tokens;
  if (--unfinished_prompts_ == 0 && request_.stream && request_.include_usage) {
    out.push_back({envelope(/*with_usage=*/true, [](JsonWriter&) {})});
  }
}

// Clients skip SSE's comments, so this is a chunk of no text, for a choice that is still open.
void Reply::keep_alive(StreamEvents& out) {
  const auto open = std::ranges::find(choices_, std::string_view(), &Choice::finish_reason);
  if (open == choices_.end()) return;
  write_chunks(open - choices_.begin(), /*even_if_empty=*/true, out);
}

void Reply::add_sample(size_t prompt, const SampleOutput& sample, StreamEvents& out) {
  const size_t index = prompt * request_.config.n + sample.index;
  Choice& choice = choices_[index];
  const bool is_first = !std::exchange(choice.has_begun, true);
  const size_t logprobs_before = choice.logprobs.bytes();
  size_t added = sample.text.size();
  if (is_first && request_.echo) {
    choice.answer.content = request_.prompts[prompt].text;
    added += choice.answer.content.size();
    if (request_.config.prompt_logprobs) {
      choice.logprobs.add_prompt(request_.prompts[prompt], prompt_logprobs_[prompt]);
    }
  }
  take_events(choice, sample);
  for (const Logprobs& logprobs : sample.logprobs) choice.logprobs.add(logprobs);
  added += choice.logprobs.bytes() - logprobs_before;
  choice.bytes += added;
  held_back_bytes_ += added;
  if (!request_.stream || (reader_is_behind_ && !is_first && !sample.finish_reason)) return;
  write_chunks(index, /*even_if_empty=*/false, out);
}

void Reply::take_events(Choice& choice, const SampleOutput& sample) {
  Unwritten& answer = choice.answer;
  std::vector<ChatEvent> events;
  choice.reader.read(sample, events);
  const auto end_custom_call = [&] {
    if (!choice.custom_call) return;
    answer.calls.push_back(*std::exchange(choice.custom_call, std::nullopt));
    answer.calls.back().arguments = custom_input(answer.calls.back().arguments);
  };
  const plait::Overloaded take{
      [&](ReasoningDelta& delta) { answer.reasoning += delta.text; },
      [&](TextDelta& delta) { answer.content += delta.text; },
      [&](ToolCallDelta& delta) {
        if (!delta.name.empty()) end_custom_call();
        if (choice.custom_call) {
          choice.custom_call->arguments += delta.arguments;
        } else if (request_.custom_tools.contains(delta.name)) {
          choice.custom_call = std::move(delta);
        } else if (answer.calls.empty() || answer.calls.back().index != delta.index) {
          answer.calls.push_back(std::move(delta));
        } else {
          answer.calls.back().arguments += delta.arguments;
        }
      },
      [&](ChatFinish& finish) {
        end_custom_call();
        choice.finish_reason = wire_name(finish);
      },
      [](Usage&) {}};
  for (ChatEvent& event : events) std::visit(take, event.value);
}

void Reply::write_chunks(size_t index, bool even_if_empty, StreamEvents& out) {
  Choice& choice = choices_[index];
  if (request_.endpoint == Endpoint::chat) {
    write_chat_events(index, even_if_empty, out);
  } else if (even_if_empty || !choice.answer.content.empty() || !choice.logprobs.empty() ||
             !choice.finish_reason.empty()) {
    out.push_back(
        {envelope(/*with_usage=*/false, [&](JsonWriter& json) { write_choice(json, index); })});
  }
  forget_written(choice);
}

void Reply::forget_written(Choice& choice) {
  std::exchange(choice.answer, {});  // Assigning would keep the strings' memory.
  held_back_bytes_ -= std::exchange(choice.bytes, 0);
}

// The role, each call and the finish reason come in chunks of their own, as they do from OpenAI.
void Reply::write_chat_events(size_t index, bool even_if_empty, StreamEvents& out) {
  Choice& choice = choices_[index];
  const Unwritten& answer = choice.answer;
  const auto write_chunk = [&](bool with_logprobs, std::string_view finish_reason,
                               const auto& write_delta) {
    LogprobsWriter* logprobs =
        with_logprobs && !choice.logprobs.empty() ? &choice.logprobs : nullptr;
    out.push_back({envelope(/*with_usage=*/false, [&](JsonWriter& json) {
      json.object([&] {
        json.member("index", index);
        json.key("delta").object([&] { write_delta(json); });
        write_logprobs_and_finish(json, logprobs, finish_reason);
      });
    })});
  };

  if (!std::exchange(choice.has_role, true)) {
    even_if_empty = false;
    write_chunk(false, {}, [](JsonWriter& json) {
      json.member("role", "assistant");
      json.member("content", "");
    });
  }
  if (!answer.reasoning.empty()) {
    write_chunk(true, {},
                [&](JsonWriter& json) { json.member("reasoning_content", answer.reasoning); });
  }
  if (even_if_empty || !answer.content.empty() ||
      (answer.calls.empty() && !choice.logprobs.empty())) {
    write_chunk(true, {}, [&](JsonWriter& json) { json.member("content", answer.content); });
  }
  for (const ToolCallDelta& call : answer.calls) {
    write_chunk(true, {}, [&](JsonWriter& json) { write_calls(json, {&call, 1}); });
  }
  if (!choice.finish_reason.empty()) write_chunk(false, choice.finish_reason, [](JsonWriter&) {});
}

void Reply::write_message(JsonWriter& json, const Unwritten& answer) const {
  json.key("message").object([&] {
    json.member("role", "assistant");
    json.key("content");
    answer.calls.empty() ? json.value(answer.content) : json.text_or_null(answer.content);
    if (!answer.reasoning.empty()) json.member("reasoning_content", answer.reasoning);
    if (!answer.calls.empty()) write_calls(json, answer.calls);
    json.member("refusal", nullptr);
  });
}

// In a stream, only the first delta of a call has its name, and so its id.
void Reply::write_calls(JsonWriter& json, std::span<const ToolCallDelta> calls) const {
  json.key("tool_calls").array([&] {
    for (const ToolCallDelta& call : calls) {
      const bool has_input = request_.custom_tools.contains(call.name);
      const char* type = has_input ? "custom" : "function";
      json.object([&] {
        if (request_.stream) json.member("index", call.index);
        if (!call.name.empty()) {
          json.member("id", call.id);
          json.member("type", type);
        }
        json.key(type).object([&] {
          if (!call.name.empty()) json.member("name", call.name);
          json.member(has_input ? "input" : "arguments", call.arguments);
        });
      });
    }
  });
}

void Reply::write_choice(JsonWriter& json, size_t index) {
  Choice& choice = choices_[index];
  json.object([&] {
    json.member("index", index);
    if (request_.endpoint == Endpoint::chat) {
      write_message(json, choice.answer);
    } else {
      json.member("text", choice.answer.content);
    }
    write_logprobs_and_finish(json, request_.config.logprobs ? &choice.logprobs : nullptr,
                              choice.finish_reason);
  });
}

std::string Reply::take_body() {
  return envelope(/*with_usage=*/true, [&](JsonWriter& json) {
    for (size_t index = 0; index < choices_.size(); ++index) {
      write_choice(json, index);
      forget_written(choices_[index]);
    }
  });
}

}  // namespace plait::api::openai
