#include "openai/reply.h"

#include <chrono>
#include <random>

#include "base/error.h"
#include "openai/json_text.h"

namespace plait::openai {
namespace {

constexpr std::string_view kEndOfStream = "data: [DONE]\n\n";

std::string new_id(Endpoint endpoint) {
  thread_local std::mt19937_64 random = [] {
    std::random_device device;
    std::seed_seq seeds{device(), device(), device(), device()};
    return std::mt19937_64(seeds);
  }();
  return fmt::format("{}-{:016x}{:08x}", endpoint == Endpoint::chat ? "chatcmpl" : "cmpl", random(),
                     random() >> 32);
}

std::string_view object_name(const CompletionRequest& request) {
  if (request.endpoint == Endpoint::completions) return "text_completion";
  return request.stream ? "chat.completion.chunk" : "chat.completion";
}

void open_choice(size_t index, std::string& out) {
  append_number(next_item(out) += R"({"index":)", index);
}

void close_choice(LogprobsWriter* logprobs, std::optional<FinishReason> reason, std::string& out) {
  out += R"(,"logprobs":)";
  if (logprobs) {
    logprobs->move_to(out);
  } else {
    out += "null";
  }
  out += R"(,"finish_reason":)";
  out += !reason ? "null}" : *reason == FinishReason::length ? R"("length"})" : R"("stop"})";
}

}  // namespace

std::string error_json(int status, std::string_view message, std::string_view field) {
  std::string out = R"({"error":{"message":)";
  append_string(out, message);
  append_string(out += R"(,"type":)", status >= 500   ? "server_error"
                                      : status == 429 ? "rate_limit_error"
                                                      : "invalid_request_error");
  out += R"(,"param":)";
  if (field.empty()) {
    out += "null";
  } else {
    append_string(out, field);
  }
  return out + R"(,"code":null}})";
}

Reply::Reply(CompletionRequest request, std::string_view model, const Vocabulary& vocabulary)
    : request_(std::move(request)),
      id_(new_id(request_.endpoint)),
      choices_(request_.prompts.size() * request_.config.n,
               Choice{.logprobs = LogprobsWriter(request_.endpoint, vocabulary)}),
      prompt_logprobs_(request_.prompts.size()),
      unfinished_prompts_(request_.prompts.size()) {
  head_ =
      fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":)", id_, object_name(request_),
                  std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()));
  append_string(head_, model);
  head_ += R"(,"choices":[)";
  if (!request_.echo) request_.prompts = {};
}

void Reply::add(size_t prompt, const RequestOutput& output, std::string& out) {
  PLAIT_CHECK(!finished());
  if (!output.error.empty()) {
    error_ = output.error;
    unfinished_prompts_ = 0;
    const std::string json = error_json(500, error_);
    out += request_.stream ? fmt::format("data: {}\n\n{}", json, kEndOfStream) : json;
    return;
  }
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
  if (is_first && request_.echo) {
    choice.text = request_.prompts[prompt].text;
    if (request_.config.prompt_logprobs) {
      choice.logprobs.add_prompt(request_.prompts[prompt], prompt_logprobs_[prompt]);
    }
  }
  choice.text += sample.text;
  for (const Logprobs& logprobs : sample.logprobs) choice.logprobs.add(logprobs);
  choice.finish_reason = sample.finish_reason;
  if (!request_.stream || (reader_is_behind_ && !is_first && !choice.finish_reason)) return;

  if (request_.endpoint == Endpoint::chat) {
    write_chat_events(index, is_first, out);
  } else if (!choice.text.empty() || !choice.logprobs.empty() || choice.finish_reason) {
    begin_event(out);
    write_choice(index, out);
    end_event(out);
  }
  choice.text.clear();
}

// As from OpenAI, the role and the finish reason come in chunks of their own.
void Reply::write_chat_events(size_t index, bool is_first, std::string& out) {
  Choice& choice = choices_[index];
  const auto write_bare = [&](std::string_view delta, std::optional<FinishReason> reason) {
    begin_event(out);
    open_choice(index, out);
    close_choice(nullptr, reason, out += delta);
    end_event(out);
  };
  if (is_first) write_bare(R"(,"delta":{"role":"assistant","content":""})", std::nullopt);
  if (!choice.text.empty() || !choice.logprobs.empty()) {
    begin_event(out);
    open_choice(index, out);
    append_string(out += R"(,"delta":{"content":)", choice.text);
    close_choice(request_.config.logprobs ? &choice.logprobs : nullptr, std::nullopt, out += '}');
    end_event(out);
  }
  if (choice.finish_reason) write_bare(R"(,"delta":{})", choice.finish_reason);
}

void Reply::write_choice(size_t index, std::string& out) {
  Choice& choice = choices_[index];
  open_choice(index, out);
  if (request_.endpoint == Endpoint::chat) {
    append_string(out += R"(,"message":{"role":"assistant","content":)", choice.text);
    out += R"(,"refusal":null})";
  } else {
    append_string(out += R"(,"text":)", choice.text);
  }
  close_choice(request_.config.logprobs ? &choice.logprobs : nullptr, choice.finish_reason, out);
}

void Reply::begin_event(std::string& out) const { out.append("data: ").append(head_); }

void Reply::end_event(std::string& out) const {
  out += request_.include_usage ? "],\"usage\":null}\n\n" : "]}\n\n";
}

void Reply::write_end(std::string& out) {
  if (!request_.stream) {
    out += head_;
    for (size_t index = 0; index < choices_.size(); ++index) write_choice(index, out);
    return write_usage(out);
  }
  if (request_.include_usage) {
    begin_event(out);
    write_usage(out);
    out += "\n\n";
  }
  out += kEndOfStream;
}

void Reply::write_usage(std::string& out) const {
  out += fmt::format(R"(],"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}}}}})",
                     usage_.prompt_tokens, usage_.completion_tokens,
                     usage_.prompt_tokens + usage_.completion_tokens, usage_.cached_tokens);
}

}  // namespace plait::openai
