#include "api/ollama/reply.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <iterator>
#include <utility>

#include "api/queries.h"
#include "base/json_writer.h"

namespace plait::api::ollama {
namespace {

using Kind = AnswerPart::Kind;

std::int64_t nanoseconds(double seconds) {
  // Clients divide by these, to show tokens a second.
  return std::max<std::int64_t>(1, static_cast<std::int64_t>(seconds * 1e9));
}

// Each line of a stream has the shape of a whole reply, but a call comes only once it is whole.
class LineWriter final : public AnswerWriter {
 public:
  explicit LineWriter(ReplyOptions options) : options_(std::move(options)) {}

  std::string id() const override { return options_.is_chat ? "chat" : "generate"; }

  std::string body(const ChatAnswer& answer) override {
    for (const AnswerPart& part : answer.parts) {
      gather(part.kind, part.text, part.logprobs);
      if (part.kind == Kind::call) gather_call(part);
    }
    return last_line(answer);
  }

  void extend_part(const ChatAnswer& answer, const PartDelta& delta, StreamEvents& out) override {
    const Kind kind = answer.parts[delta.index].kind;
    gather(kind, delta.text, delta.logprobs);
    if (kind != Kind::call) out.push_back({line()});
  }

  void close_part(const ChatAnswer& answer, size_t index, StreamEvents& out) override {
    if (answer.parts[index].kind != Kind::call) return;
    gather_call(answer.parts[index]);
    out.push_back({line()});
  }

  void close_stream(const ChatAnswer& answer, StreamEvents& out) override {
    out.push_back({last_line(answer)});
  }
  void keep_alive(StreamEvents& out) override { out.push_back({line()}); }
  void break_off(const Failure& failure, StreamEvents& out) override {
    out.push_back({error_json(failure)});
  }

  std::string line(std::string_view done_reason, const auto& write_more) {
    const Unwritten now = std::exchange(unwritten_, {});
    return json_object([&](JsonWriter& json) {
      json.member("model", options_.model);
      json.member("created_at", rfc3339(std::time(nullptr)));
      const auto write_answer = [&](std::string_view text_key) {
        json.member(text_key, now.text);
        if (!now.thinking.empty()) json.member("thinking", now.thinking);
        if (!now.calls.empty()) json.member("tool_calls", now.calls);
      };
      if (options_.is_chat) {
        json.key("message").object([&] {
          json.member("role", "assistant");
          write_answer("content");
        });
      } else {
        write_answer("response");
      }
      if (!now.logprobs.empty()) {
        write_logprobs_list(json.key("logprobs"), now.logprobs, options_.token_bytes);
      }
      json.member("done", !done_reason.empty());
      if (!done_reason.empty()) json.member("done_reason", done_reason);
      write_more(json);
    });
  }

 private:
  struct Unwritten {
    std::string text;
    std::string thinking;
    JsonArray calls;
    std::vector<Logprobs> logprobs;
  };

  void gather(Kind kind, std::string_view text, std::span<const Logprobs> logprobs) {
    if (kind != Kind::call) (kind == Kind::text ? unwritten_.text : unwritten_.thinking) += text;
    std::ranges::copy(logprobs, std::back_inserter(unwritten_.logprobs));
  }

  // A client would run a call that was cut short, so that one is text.
  void gather_call(const AnswerPart& call) {
    const std::optional<std::string> arguments = call.whole_arguments();
    if (!arguments) {
      unwritten_.text += call.name + call.text;
      return;
    }
    JsonWriter json = unwritten_.calls.add();
    json.object([&] {
      json.member("id", call.call_id);
      json.key("function").object([&] {
        json.member("index", calls_++);
        json.member("name", call.name);
        json.key("arguments").raw(*arguments);
      });
    });
  }

  std::string line() {
    return line({}, [](JsonWriter&) {});
  }

  std::string last_line(const ChatAnswer& answer) {
    const Usage& usage = answer.usage;
    const std::chrono::duration<double> total = std::chrono::steady_clock::now() - start_;
    return line(answer.is_cut_short() ? "length" : "stop", [&](JsonWriter& json) {
      if (std::optional<std::vector<TokenId>>& context = options_.context) {
        std::ranges::copy(answer.tokens, std::back_inserter(*context));
        json.key("context").array_of(*context);
      }
      json.member("total_duration", nanoseconds(total.count()));
      json.member("load_duration", 0);
      json.member("prompt_eval_count", usage.prompt_tokens);
      json.member("prompt_eval_cached_count", usage.cached_tokens);
      json.member("prompt_eval_duration",
                  nanoseconds(usage.first_token_seconds - usage.queue_seconds));
      json.member("eval_count", usage.completion_tokens);
      json.member("eval_duration", nanoseconds(usage.seconds_per_token.value_or(0) *
                                               static_cast<double>(usage.completion_tokens)));
    });
  }

  ReplyOptions options_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Unwritten unwritten_;
  int calls_ = 0;
};

}  // namespace

std::string error_json(const Failure& failure) {
  const bool overflows = failure.code == RequestError::kContextLengthExceeded;
  return json_object([&](JsonWriter& json) {
    json.member("error", (overflows ? "the input length exceeds the context length. " : "") +
                             failure.message);
  });
}

std::unique_ptr<AnswerWriter> make_line_writer(ReplyOptions options) {
  return std::make_unique<LineWriter>(std::move(options));
}

std::string empty_answer_json(ReplyOptions options, std::string_view done_reason) {
  return LineWriter(std::move(options)).line(done_reason, [](JsonWriter&) {});
}

}  // namespace plait::api::ollama
