#include "api/task.h"

#include <algorithm>
#include <atomic>

#include "api/field.h"
#include "base/log.h"

namespace plait::api {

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
