// Drives a scheduler with invented tokens and an invented clock.
#pragma once
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "scheduler/scheduler.h"

namespace plait::scheduler {

using Plan = std::vector<std::pair<RequestId, int>>;  // Each segment's request and rows.

inline std::vector<TokenId> counting(int count, TokenId first = 0) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

struct RigOptions {
  int step_tokens = 512;
  int max_sequences = 32;
  int context_tokens = 1 << 16;
  int pages = 4096;
  bool prefix_cache = true;
  std::vector<int> windows = {0};
  int states = 0;            // If not 0, the model is recurrent.
  int original_context = 0;  // If not 0, the model has LongRoPE.
  int branches = 8;
  ImageCache::Capacity image_rows = {};
  int min_step = 1;
};

inline std::vector<program::CacheGroup> groups_with(const std::vector<int>& windows) {
  std::vector<program::CacheGroup> groups;
  for (const int window : windows) groups.push_back({window});
  return groups;
}

// Its model counts: the token at position p is p, whatever the prompt.
class Rig {
 public:
  explicit Rig(const RigOptions& options = {})
      : scheduler({.groups = groups_with(options.windows),
                   .state_slots = options.states > 0 ? 1 : 0,
                   .original_context = options.original_context},
                  {.step_tokens = options.step_tokens,
                   .max_sequences = options.max_sequences,
                   .context_tokens = options.context_tokens,
                   .pages = options.pages,
                   .prefix_cache = options.prefix_cache,
                   .states = options.states,
                   .branches = options.branches,
                   .image_rows = options.image_rows,
                   .min_step = options.min_step}) {}

  // Adds a request whose prompt shares no prefix with any other.
  RequestId submit(int prompt_tokens, int max_tokens = 1 << 20, int samples = 1,
                   std::optional<std::uint64_t> client = {}) {
    return scheduler.add({.prompt = counting(prompt_tokens, fresh_ += 1 << 16),
                          .sample_count = samples,
                          .max_tokens = max_tokens,
                          .client = client});
  }

  RequestId already_decoding(int prompt_tokens = 1) {
    const RequestId request = submit(prompt_tokens);
    while (answer_tokens[request] == 0) step();
    return request;
  }

  Plan step() {
    const Step& planned = scheduler.plan();
    last_step = &planned;
    std::map<int, RequestId> requests;
    for (const Sequence* sequence : scheduler.running()) {
      requests[sequence->slot] = sequence->sample.request;
    }
    Plan plan;
    for (size_t index = 0; index < planned.slots.size(); ++index) {
      const backend::Segment& segment = planned.batch.segments[index];
      plan.emplace_back(requests.at(planned.slots[index]), segment.token_count);
      for (const auto& table : segment.page_tables) touched.insert(table.back());
    }
    rows += static_cast<int>(planned.batch.tokens.size());
    copies += static_cast<int>(planned.batch.copies.size());
    state_copies += static_cast<int>(planned.batch.state_copies.size());
    peak_pages = std::max(peak_pages, pages_in_use());
    last_seconds = clock(planned.batch);
    for (const ScoreRows& score : planned.scores) scored[score.request] += score.count;
    for (const Prefilled& done : planned.prefilled) cached[done.request] = done.cached_tokens;
    for (const SampleRows& sampled : planned.samples) {
      if (!scheduler.is_due(sampled)) continue;
      TokenId token = sampled.position;
      do {
        ++answer_tokens[sampled.sample.request];
      } while (scheduler.commit(sampled.sample, token++) == Outcome::next_row);
    }
    scheduler.complete(last_seconds);
    return plan;
  }

  void drain() {
    while (!scheduler.idle()) step();
  }

  // Runs a request to its end, and gives its count of cached tokens.
  int serve(RequestSpec request) {
    const RequestId id = scheduler.add(std::move(request));
    drain();
    return cached.at(id);
  }

  // Gives the number of steps that it takes.
  int step_until_answered(RequestId request, int tokens = 1) {
    int steps = 0;
    for (; answer_tokens[request] < tokens; ++steps) step();
    return steps;
  }

  int pages_in_use() const { return scheduler.counters().pages_in_use; }

  Scheduler scheduler;
  std::function<double(const backend::Batch&)> clock = [](const auto&) { return 1e-6; };
  std::map<RequestId, int> answer_tokens, scored, cached;
  std::set<PageId> touched;  // The last pages of segments.
  int rows = 0;
  int copies = 0;
  int state_copies = 0;
  int peak_pages = 0;
  const Step* last_step = nullptr;
  double last_seconds = 0;

 private:
  TokenId fresh_ = 0;
};

}  // namespace plait::scheduler
