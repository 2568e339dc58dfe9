#include "api/anthropic/reply.h"

#include <utility>

#include "base/json_writer.h"
#include "chat/random_id.h"

namespace plait::api::anthropic {
namespace {

using Kind = AnswerPart::Kind;

// Clients send a thinking block back only if it has a signature. Nothing checks it.
constexpr std::string_view kSignature = "unsigned";

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

void add_event(StreamEvents& out, std::string_view type, const auto& write_members) {
  out.push_back({json_object([&](JsonWriter& json) {
                   json.member("type", type);
                   write_members(json);
                 }),
                 type});
}

void add_block_delta(StreamEvents& out, size_t index, std::string_view type, std::string_view key,
                     std::string_view text) {
  add_event(out, "content_block_delta", [&](JsonWriter& json) {
    json.member("index", index);
    json.key("delta").object([&] {
      json.member("type", type);
      json.member(key, text);
    });
  });
}

// A stream's block starts empty. So does the input of a call that was cut short.
void write_block(JsonWriter& json, const AnswerPart& part, bool is_whole) {
  const std::string_view text = is_whole ? part.text : std::string_view();
  json.object([&] {
    if (part.kind == Kind::text) {
      json.member("type", "text");
      json.member("text", text);
    } else if (part.kind == Kind::reasoning) {
      json.member("type", "thinking");
      json.member("thinking", text);
      json.member("signature", is_whole ? kSignature : "");
    } else {
      json.member("type", "tool_use");
      json.member("id", part.call_id);
      json.member("name", part.name);
      json.key("input").raw(is_whole ? part.whole_arguments().value_or("{}") : "{}");
    }
  });
}

// Here, input_tokens leaves out those that were cached.
void write_usage(JsonWriter& json, const ChatAnswer& answer) {
  const Usage& usage = answer.usage;
  json.key("usage").object([&] {
    json.member("input_tokens", usage.prompt_tokens - usage.cached_tokens);
    json.member("cache_creation_input_tokens", 0);
    json.member("cache_read_input_tokens", usage.cached_tokens);
    json.member("output_tokens", usage.completion_tokens);
    json.key("output_tokens_details").object([&] {
      json.member("thinking_tokens", answer.finish ? answer.finish->reasoning_tokens : 0);
    });
  });
}

class MessageWriter final : public AnswerWriter {
 public:
  MessageWriter(std::string model, int context_tokens)
      : model_(std::move(model)), context_tokens_(context_tokens) {}

  std::string id() const override { return id_; }

  std::string body(const ChatAnswer& answer) override {
    return json_object([&](JsonWriter& json) {
      json.member("id", id_);
      json.member("type", "message");
      json.member("role", "assistant");
      json.member("model", model_);
      json.key("content").array([&] {
        for (const AnswerPart& part : answer.parts) write_block(json, part, /*is_whole=*/true);
      });
      write_stop(json, answer);
      write_usage(json, answer);
    });
  }

  void open_stream(const ChatAnswer& answer, StreamEvents& out) override {
    add_event(out, "message_start",
              [&](JsonWriter& json) { json.key("message").raw(body(answer)); });
  }

  void open_part(const ChatAnswer& answer, size_t index, StreamEvents& out) override {
    add_event(out, "content_block_start", [&](JsonWriter& json) {
      json.member("index", index);
      write_block(json.key("content_block"), answer.parts[index], /*is_whole=*/false);
    });
  }

  void extend_part(const ChatAnswer& answer, const PartDelta& delta, StreamEvents& out) override {
    switch (answer.parts[delta.index].kind) {
      case Kind::text:
        return add_block_delta(out, delta.index, "text_delta", "text", delta.text);
      case Kind::reasoning:
        return add_block_delta(out, delta.index, "thinking_delta", "thinking", delta.text);
      case Kind::call:
        return add_block_delta(out, delta.index, "input_json_delta", "partial_json", delta.text);
    }
  }

  void close_part(const ChatAnswer& answer, size_t index, StreamEvents& out) override {
    if (answer.parts[index].kind == Kind::reasoning) {
      add_block_delta(out, index, "signature_delta", "signature", kSignature);
    }
    add_event(out, "content_block_stop", [&](JsonWriter& json) { json.member("index", index); });
  }

  void close_stream(const ChatAnswer& answer, StreamEvents& out) override {
    add_event(out, "message_delta", [&](JsonWriter& json) {
      json.key("delta").object([&] { write_stop(json, answer); });
      write_usage(json, answer);
    });
    add_event(out, "message_stop", [](JsonWriter&) {});
  }

  void keep_alive(StreamEvents& out) override {
    add_event(out, "ping", [](JsonWriter&) {});
  }

  void break_off(const Failure& failure, StreamEvents& out) override {
    out.push_back({error_json(failure), "error"});
  }

 private:
  std::string_view stop_reason(const ChatAnswer& answer) const {
    if (!answer.finish) return {};
    if (answer.is_cut_short()) {
      const bool is_full =
          answer.usage.prompt_tokens + answer.usage.completion_tokens >= context_tokens_;
      return is_full ? "model_context_window_exceeded" : "max_tokens";
    }
    if (answer.finish->calls_tools) return "tool_use";
    return answer.finish->reason == FinishReason::stop_string ? "stop_sequence" : "end_turn";
  }

  void write_stop(JsonWriter& json, const ChatAnswer& answer) const {
    const std::string_view reason = stop_reason(answer);
    json.key("stop_reason").text_or_null(reason);
    json.key("stop_sequence")
        .text_or_null(reason == "stop_sequence" ? answer.finish->stop_string : "");
  }

  const std::string id_ = "msg_" + chat::random_id(24);
  const std::string model_;
  const int context_tokens_;
};

}  // namespace

std::string error_json(const Failure& failure) {
  return json_object([&](JsonWriter& json) {
    json.member("type", "error");
    json.key("error").object([&] {
      json.member("type", error_type(failure.status));
      json.member("message", failure.message);
    });
  });
}

std::unique_ptr<AnswerWriter> make_message_writer(std::string model, int context_tokens) {
  return std::make_unique<MessageWriter>(std::move(model), context_tokens);
}

}  // namespace plait::api::anthropic
