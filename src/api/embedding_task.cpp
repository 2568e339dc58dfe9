#include "api/embedding_task.h"

#include <utility>

#include "api/task_memory.h"
#include "base/error.h"

namespace plait::api {
namespace {

class EmbeddingTask final : public Task {
 public:
  EmbeddingTask(std::vector<EmbeddingRequest> inputs, std::unique_ptr<EmbeddingWriter> writer)
      : inputs_(std::move(inputs)), writer_(std::move(writer)) {}

  size_t requests() const override { return inputs_.size(); }
  std::int64_t samples() const override { return std::ssize(inputs_); }
  size_t queued_bytes() const override { return queued_input_bytes(inputs_); }

  void submit(size_t index, RequestId id, Submitter& runner) override {
    try {
      inputs_[index].id = id;
      inputs_[index].client = client_of(index, id);
      runner.add_embedding_request(std::move(inputs_[index]));
    } catch (const RequestError& error) {
      throw with_input_index(error, index, requests());
    }
  }

  std::optional<TaskResult> add(size_t /*index*/, const RequestOutput& output,
                                bool /*reader_is_behind*/, StreamEvents& /*events*/) override {
    writer_->add(output);
    tokens_ += output.usage.prompt_tokens;
    if (++added_ < requests()) return std::nullopt;

    Usage usage = output.usage;
    usage.prompt_tokens = tokens_;
    return TaskResult{
        .body = writer_->take_body(usage),
        .note = fmt::format("{} input{}, {} tokens", added_, added_ == 1 ? "" : "s", tokens_),
        .usage = usage};
  }

  size_t held_back_bytes() const override { return writer_->held_back_bytes(); }

 private:
  std::vector<EmbeddingRequest> inputs_;
  std::unique_ptr<EmbeddingWriter> writer_;
  size_t added_ = 0;
  int tokens_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_embedding_task(std::vector<std::vector<TokenId>> inputs,
                                          std::optional<int> dimensions,
                                          std::unique_ptr<EmbeddingWriter> writer) {
  std::vector<EmbeddingRequest> requests;
  requests.reserve(inputs.size());
  for (auto& input : inputs)
    requests.push_back({.input = std::move(input), .dimensions = dimensions});
  return make_embedding_task(std::move(requests), std::move(writer));
}

std::unique_ptr<Task> make_embedding_task(std::vector<EmbeddingRequest> requests,
                                          std::unique_ptr<EmbeddingWriter> writer) {
  if (requests.empty()) return make_answered_task(writer->take_body({}));
  return std::make_unique<EmbeddingTask>(std::move(requests), std::move(writer));
}

RequestError with_input_index(const RequestError& error, size_t index, size_t count) {
  if (error.field() != "input" || count == 1) return error;
  const std::string field = fmt::format("input[{}]", index);
  return {field, fmt::format("{}: {}", field, error.what()), error.code()};
}

}  // namespace plait::api
