#include "server/http/body_turns.h"

#include <algorithm>
#include <utility>

namespace plait::server::http {

bool BodyTurns::take(const void* owner, size_t bytes, std::function<void()> resume) {
  const bool is_let_in = waiting_.empty() && fits(bytes);
  (is_let_in ? admitted_ : waiting_).push_back({owner, bytes, std::move(resume)});
  return is_let_in;
}

void BodyTurns::end(const void* owner) {
  const auto is_its = [&](const Body& body) { return body.owner == owner; };
  if (admitted_.remove_if(is_its) + waiting_.remove_if(is_its) == 0) return;
  while (!waiting_.empty() && fits(waiting_.front().bytes)) {
    admitted_.splice(admitted_.end(), waiting_, waiting_.begin());
    admitted_.back().resume();
  }
}

bool BodyTurns::has_turn(const void* owner) const {
  return std::ranges::count(admitted_, owner, &Body::owner) > 0;
}

// Together they fit the share for arriving requests, beside small ones, and so also the queue's.
bool BodyTurns::fits(size_t bytes) const {
  for (const Body& body : admitted_) bytes += body.bytes;
  return admitted_.empty() || bytes <= ledger_.max_charge(MemoryUse::connections) / 8 * 7;
}

}  // namespace plait::server::http
