#include "openai/reply.h"

#include <chrono>
#include <random>

#include "base/error.h"

namespace plait::openai {
namespace {

constexpr std::string_view kEndOfStream = "data: [DONE]\n\n";

std::mt19937_64& id_randomness() {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seeds{device(), device(), device(), device()};
    return std::mt19937_64(seeds);
  }();
  return random;
}

std::string new_id(Endpoint endpoint) {
  return fmt::format("{}-{:016x}{:08x}", endpoint == Endpoint::chat ? "chatcmpl" : "cmpl",
                     id_randomness()(), id_randomness()() >> 32);
}

// Mistral's templates take nine letters and digits and nothing else. All ids are like that, so that
// a conversation can move from one model to another.
std::string new_call_id() {
  constexpr std::string_view kAlphabet =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::string id(9, '0');
  for (char& character : id) character = kAlphabet[id_randomness()() % kAlphabet.size()];
  return id;
}

std::string_view wire_name(FinishReason reason, const AnswerParser& parser) {
  if (reason == FinishReason::length) return "length";
  return parser.has_whole_calls() ? "tool_calls" : "stop";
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

std::string error_json(int status, std::string_view message, std::string_view field,
                       std::string_view code) {
  return json_object([&](JsonWriter& json) {
    json.key("error").object([&] {
      json.member("message", message);
      json.member("type", status >= 500   ? "server_error"
                          : status == 429 ? "rate_limit_error"
                                          : "invalid_request_error");
      json.key("param").text_or_null(field);
      json.key("code").text_or_null(status == 401 ? "invalid_api_key" : code);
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
                      .parser = AnswerParser(request_.form)}),
      prompt_logprobs_(request_.prompts.size()),
      unfinished_prompts_(request_.prompts.size()) {
  if (!request_.echo) request_.prompts = {};
}

// Writes a whole body, or one chunk of a stream.
void Reply::write_envelope(std::string& out, bool with_usage, const auto& write_choices) const {
  JsonWriter json(out);
  json.object([&] {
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

// Frames a chunk as a server-sent event (SSE).
void Reply::write_event(std::string& out, bool with_usage, const auto& write_choices) const {
  out += "data: ";
  write_envelope(out, with_usage, write_choices);
  out += "\n\n";
}

void Reply::add(size_t prompt, const RequestOutput& output, std::string& out) {
  PLAIT_CHECK(!finished() && output.error.empty());
  if (!output.prompt_logprobs.empty()) prompt_logprobs_[prompt] = output.prompt_logprobs;
  for (const SampleOutput& sample : output.samples) add_sample(prompt, sample, out);
  if (!output.finished) return;

  prompt_logprobs_[prompt] = std::vector<Logprobs>();
  usage_.prompt_tokens += output.usage.prompt_tokens;
  usage_.cached_tokens += output.usage.cached_tokens;
  usage_.completion_tokens += output.usage.completion_tokens;
  if (--unfinished_prompts_ == 0) write_end(out);
}

void Reply::add_sample(size_t prompt, const SampleOutput& sample, std::string& out) {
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
  choice.parser.push(sample.text, choice.answer);
  for (const Logprobs& logprobs : sample.logprobs) choice.logprobs.add(logprobs);
  added += choice.logprobs.bytes() - logprobs_before;
  choice.bytes += added;
  held_back_bytes_ += added;
  if (sample.finish_reason) {
    choice.parser.finish(choice.answer);
    choice.finish_reason = wire_name(*sample.finish_reason, choice.parser);
  }
  if (!request_.stream || (reader_is_behind_ && !is_first && !sample.finish_reason)) return;

  if (request_.endpoint == Endpoint::chat) {
    write_chat_events(index, is_first, out);
  } else if (!choice.answer.content.empty() || !choice.logprobs.empty() || sample.finish_reason) {
    write_event(out, /*with_usage=*/false, [&](JsonWriter& json) { write_choice(json, index); });
  }
  forget_written(choice);
}

void Reply::forget_written(Choice& choice) {
  std::exchange(choice.answer, {});  // Assigning would keep the strings' memory.
  held_back_bytes_ -= std::exchange(choice.bytes, 0);
}

// The role, each call and the finish reason come in chunks of their own, as they do from OpenAI.
void Reply::write_chat_events(size_t index, bool is_first, std::string& out) {
  Choice& choice = choices_[index];
  const ParsedAnswer& answer = choice.answer;
  const auto write_chunk = [&](bool with_logprobs, std::string_view finish_reason,
                               const auto& write_delta) {
    LogprobsWriter* logprobs =
        with_logprobs && !choice.logprobs.empty() ? &choice.logprobs : nullptr;
    write_event(out, /*with_usage=*/false, [&](JsonWriter& json) {
      json.object([&] {
        json.member("index", index);
        json.key("delta").object([&] { write_delta(json); });
        write_logprobs_and_finish(json, logprobs, finish_reason);
      });
    });
  };

  if (is_first) {
    write_chunk(false, {}, [](JsonWriter& json) {
      json.member("role", "assistant");
      json.member("content", "");
    });
  }
  if (!answer.reasoning.empty()) {
    write_chunk(true, {},
                [&](JsonWriter& json) { json.member("reasoning_content", answer.reasoning); });
  }
  if (!answer.content.empty() || (answer.calls.empty() && !choice.logprobs.empty())) {
    write_chunk(true, {}, [&](JsonWriter& json) { json.member("content", answer.content); });
  }
  for (const ParsedAnswer::Call& call : answer.calls) {
    write_chunk(true, {}, [&](JsonWriter& json) { write_calls(json, {&call, 1}); });
  }
  if (!choice.finish_reason.empty()) write_chunk(false, choice.finish_reason, [](JsonWriter&) {});
}

void Reply::write_message(JsonWriter& json, const ParsedAnswer& answer) const {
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
void Reply::write_calls(JsonWriter& json, std::span<const ParsedAnswer::Call> calls) const {
  json.key("tool_calls").array([&] {
    for (const ParsedAnswer::Call& call : calls) {
      json.object([&] {
        if (request_.stream) json.member("index", call.index);
        if (!call.name.empty()) {
          json.member("id", new_call_id());
          json.member("type", "function");
        }
        json.key("function").object([&] {
          if (!call.name.empty()) json.member("name", call.name);
          json.member("arguments", call.arguments);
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

void Reply::write_end(std::string& out) {
  if (request_.stream) {
    if (request_.include_usage) write_event(out, /*with_usage=*/true, [](JsonWriter&) {});
    out += kEndOfStream;
    return;
  }
  write_envelope(out, /*with_usage=*/true, [&](JsonWriter& json) {
    for (size_t index = 0; index < choices_.size(); ++index) {
      write_choice(json, index);
      forget_written(choices_[index]);
    }
  });
}

}  // namespace plait::openai
