#include "api/responses/reply.h"

#include <ctime>
#include <utility>

#include "api/responses/output.h"
#include "base/log.h"
#include "chat/random_id.h"

namespace plait::api::responses {
namespace {

void write_response_usage(JsonWriter& json, const ChatAnswer& answer) {
  const Usage& usage = answer.usage;
  json.key("usage").object([&] {
    json.member("input_tokens", usage.prompt_tokens);
    json.key("input_tokens_details").object([&] {
      json.member("cached_tokens", usage.cached_tokens);
      json.member("cache_write_tokens", 0);
    });
    json.member("output_tokens", usage.completion_tokens);
    json.key("output_tokens_details").object([&] {
      json.member("reasoning_tokens", answer.finish->reasoning_tokens);
    });
    json.member("total_tokens", usage.prompt_tokens + usage.completion_tokens);
  });
}

// The specification has few codes for a response that fails.
std::string_view failure_code(const Failure& failure) {
  if (failure.status == 429) return "rate_limit_exceeded";
  return failure.status >= 500 ? "server_error" : "invalid_prompt";
}

void add_answer_to(Message& turn, const ChatAnswer& answer) {
  for (const AnswerPart& part : answer.parts) {
    if (part.kind == AnswerPart::Kind::call) {
      turn.tool_calls.push_back({part.call_id, part.name, part.text});
      continue;
    }
    auto& text = part.kind == AnswerPart::Kind::text ? turn.content : turn.reasoning_content;
    (text ? *text : text.emplace()) += part.text;
  }
  if (!turn.content && turn.tool_calls.empty()) turn.content = "";
}

class ResponseWriter final : public AnswerWriter {
 public:
  ResponseWriter(std::string model, TokenBytes token_bytes, ReplySettings settings, Store* store,
                 std::string owner)
      : model_(std::move(model)),
        settings_(std::move(settings)),
        store_(store),
        owner_(std::move(owner)),
        output_(id_, std::move(settings_.tools), std::move(token_bytes)) {}

  std::string id() const override { return id_; }

  std::string body(const ChatAnswer& answer) override {
    std::string json = response_json(&answer, nullptr);
    if (!settings_.is_stored || store(answer, json)) return json;
    log::warning("{} is too large to store. Raise --memory-limit, or set store to false.", id_);
    settings_.is_stored = false;
    return response_json(&answer, nullptr);
  }

  void open_stream(const ChatAnswer& /*answer*/, StreamEvents& out) override {
    add_response_event(out, "response.created", response_json(nullptr, nullptr));
    keep_alive(out);
  }
  void open_part(const ChatAnswer& answer, size_t index, StreamEvents& out) override {
    output_.open_part(answer, index, out);
  }
  void extend_part(const ChatAnswer& answer, const PartDelta& delta, StreamEvents& out) override {
    output_.extend_part(answer, delta, out);
  }
  void close_part(const ChatAnswer& answer, size_t index, StreamEvents& out) override {
    output_.close_part(answer, index, out);
  }
  void close_stream(const ChatAnswer& answer, StreamEvents& out) override {
    add_response_event(out, answer.is_cut_short() ? "response.incomplete" : "response.completed",
                       body(answer));
  }

  // The specification has no event that says nothing, but this one may come any number of times.
  void keep_alive(StreamEvents& out) override {
    add_response_event(out, "response.in_progress", response_json(nullptr, nullptr));
  }

  // OpenAI's clients raise an error for an event only if it has the member `error`.
  void break_off(const Failure& failure, StreamEvents& out) override {
    output_.add_event(out, "error", [&](JsonWriter& json) {
      const auto write_error = [&] {
        json.member("code", failure_code(failure));
        json.member("message", failure.message);
        json.key("param").text_or_null(failure.field);
      };
      write_error();
      json.key("error").object(write_error);
    });
    add_response_event(out, "response.failed", response_json(nullptr, &failure));
  }

 private:
  void add_response_event(StreamEvents& out, std::string_view type, std::string_view response) {
    output_.add_event(out, type, [&](JsonWriter& json) { json.key("response").raw(response); });
  }

  // With neither an answer nor a failure, it is in progress.
  std::string response_json(const ChatAnswer* answer, const Failure* failure) const {
    const bool is_cut = answer && answer->is_cut_short();
    const char* status = failure   ? "failed"
                         : !answer ? "in_progress"
                         : is_cut  ? "incomplete"
                                   : "completed";
    return json_object([&](JsonWriter& json) {
      json.member("id", id_);
      json.member("object", "response");
      json.member("created_at", created_);
      json.member("model", model_);
      json.member("status", status);
      json.key("completed_at");
      answer && !is_cut ? json.value(std::time(nullptr)) : json.value(nullptr);
      json.key("incomplete_details").raw(is_cut ? R"({"reason":"max_output_tokens"})" : "null");
      json.key("error");
      if (failure) {
        json.object([&] {
          json.member("code", failure_code(*failure));
          json.member("message", failure->message);
        });
      } else {
        json.value(nullptr);
      }
      json.key("output").array([&] {
        for (size_t index = 0; answer && index < answer->parts.size(); ++index) {
          output_.write_item(json, *answer, index, /*is_whole=*/true);
        }
      });
      if (answer) write_response_usage(json, *answer);
      json.member("store", settings_.is_stored);
      json.member("background", false);
      json.member("truncation", "disabled");
      for (const auto& [name, value] : settings_.echo) json.key(name).raw(value);
    });
  }

  bool store(const ChatAnswer& answer, const std::string& json) {
    std::vector<Message> messages = std::move(settings_.input);
    if (!settings_.continues_input) messages.push_back({"assistant"});
    add_answer_to(messages.back(), answer);
    return store_->add(
        {.id = id_, .owner = owner_, .json = json, .turns = std::move(settings_.earlier_turns)},
        std::move(messages));
  }

  const std::string id_ = "resp_" + chat::random_id(24);
  const std::time_t created_ = std::time(nullptr);
  const std::string model_;
  ReplySettings settings_;
  Store* store_;
  const std::string owner_;
  OutputWriter output_;
};

}  // namespace

std::unique_ptr<AnswerWriter> make_response_writer(std::string model, TokenBytes token_bytes,
                                                   ReplySettings settings, Store* store,
                                                   std::string owner) {
  return std::make_unique<ResponseWriter>(std::move(model), std::move(token_bytes),
                                          std::move(settings), store, std::move(owner));
}

}  // namespace plait::api::responses
