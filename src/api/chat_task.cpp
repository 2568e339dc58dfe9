#include "api/chat_task.h"

#include <utility>

#include "api/task_memory.h"
#include "engine/core.h"

namespace plait::api {
namespace {

class ChatTask final : public Task {
 public:
  ChatTask(chat::PreparedChat chat, std::unique_ptr<AnswerWriter> writer, StreamFormat format,
           size_t held_bytes)
      : chat_(std::move(chat)),
        builder_(chat_.form, static_cast<int>(chat_.prompt.size())),
        writer_(std::move(writer)),
        format_(format),
        // The job and the scheduler each have the tokens.
        queued_bytes_(held_bytes + queued_settings_bytes(chat_.config, 1, 1) +
                      2 * chat_.prompt.size() * sizeof(TokenId) +
                      queued_image_bytes(chat_.images)) {}

  size_t requests() const override { return 1; }
  std::int64_t samples() const override { return 1; }
  size_t queued_bytes() const override { return queued_bytes_; }
  StreamFormat stream_format() const override { return format_; }
  size_t held_back_bytes() const override { return builder_.bytes(); }

  void submit(size_t index, RequestId id, Submitter& runner) override {
    const auto grammar = chat_.grammar;  // It must stay cached until the engine has found it.
    Request request = chat::request_of(std::move(chat_), id);
    request.client = client_of(index, id);
    runner.add_request(std::move(request));
  }

  std::optional<TaskResult> add(size_t /*index*/, const RequestOutput& output,
                                bool reader_is_behind, StreamEvents& events) override {
    builder_.add(output);
    if (is_streamed() && (output.finished || !reader_is_behind)) builder_.write(*writer_, events);
    if (!output.finished) return std::nullopt;

    TaskResult result{.note = usage_note(writer_->id(), output.usage), .usage = output.usage};
    if (is_streamed()) {
      writer_->close_stream(builder_.answer(), events);
      result.events = std::exchange(events, {});
    } else {
      result.body = writer_->body(builder_.answer());
    }
    return result;
  }

  void open_stream(StreamEvents& events) override {
    writer_->open_stream(builder_.answer(), events);
  }
  void keep_alive(StreamEvents& events) override { writer_->keep_alive(events); }
  void break_off(const Failure& failure, StreamEvents& events) override {
    writer_->break_off(failure, events);
  }

 private:
  chat::PreparedChat chat_;  // The engine takes it.
  AnswerBuilder builder_;
  std::unique_ptr<AnswerWriter> writer_;
  StreamFormat format_;
  size_t queued_bytes_;
};

}  // namespace

std::unique_ptr<Task> make_chat_task(const Engine& engine, chat::PreparedChat chat,
                                     std::unique_ptr<AnswerWriter> writer, StreamFormat format,
                                     size_t held_bytes) {
  engine::Core::of(engine).check(chat::request_of(chat, 0));
  return std::make_unique<ChatTask>(std::move(chat), std::move(writer), format, held_bytes);
}

}  // namespace plait::api
