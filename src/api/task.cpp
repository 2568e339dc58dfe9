#include "api/task.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "api/field.h"
#include "base/digest.h"
#include "base/log.h"
#include "engine/loop/request_checks.h"

namespace plait::api {
namespace {

class AnsweredTask final : public Task {
 public:
  explicit AnsweredTask(std::string body) : body_(std::move(body)) {}

  size_t requests() const override { return 0; }
  std::int64_t samples() const override { return 1; }
  size_t queued_bytes() const override { return body_.size(); }
  TaskResult take_ready_result() override { return {.body = std::move(body_)}; }
  void submit(size_t /*index*/, RequestId /*id*/, Submitter& /*runner*/) override {}
  std::optional<TaskResult> add(size_t /*index*/, const RequestOutput& /*output*/,
                                bool /*reader_is_behind*/, StreamEvents& /*events*/) override {
    return std::nullopt;
  }
  size_t held_back_bytes() const override { return 0; }

 private:
  std::string body_;
};

}  // namespace

// All owners have names of one length, so no salt can pass for another owner's.
void Submitter::add_request(Request request) {
  constexpr size_t kMaxBytes = engine::kMaxSaltBytes;
  std::string& salt = request.config.cache_salt;
  const bool is_valid = salt.size() <= kMaxBytes;  // If not, it is the engine's to refuse.
  if (is_valid) salt.insert(0, owner_);
  if (is_valid && salt.size() > kMaxBytes) {
    const std::string hash = fmt::format("{:016x}", xxh3(salt));
    salt.replace(kMaxBytes - hash.size(), salt.npos, hash);
  }
  runner_.add_request(std::move(request));
}

void Submitter::add_embedding_request(EmbeddingRequest request) {
  runner_.add_embedding_request(std::move(request));
}

std::unique_ptr<Task> make_answered_task(std::string body) {
  return std::make_unique<AnsweredTask>(std::move(body));
}

size_t TaskResult::bytes() const {
  size_t total = body.size();
  for (const StreamEvent& event : events) total += event.data.size();
  return total;
}

std::string usage_note(std::string_view id, const Usage& usage) {
  return fmt::format("{}, {} prompt tokens ({} cached), {} generated", id, usage.prompt_tokens,
                     usage.cached_tokens, usage.completion_tokens);
}

void warn_of_unknown_fields(const std::vector<std::string>& fields) {
  constexpr size_t kMaxNamed = 8;
  std::string names;
  for (size_t index = 0; index < std::min(fields.size(), kMaxNamed); ++index) {
    names += (index == 0 ? "" : ", ") + excerpt(fields[index]);
  }
  if (names.empty()) return;

  // A client, or a batch job, tends to send the same ones every time.
  static std::atomic<size_t> last_warned = 0;
  const size_t hash = std::hash<std::string>()(names);
  if (last_warned.exchange(hash) == hash) return;
  log::warning("A request has unknown fields, which do nothing: {}", names);
}

}  // namespace plait::api
