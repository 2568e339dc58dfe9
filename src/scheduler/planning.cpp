// What the running samples compute in a step: a row for each answer, then drafts, then prefill.
#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "scheduler/scheduler.h"

namespace plait::scheduler {
namespace {

// However slow the answers alone are, prefill may lengthen their step by this factor.
constexpr double kMinStretch = 1.5;
constexpr double kNoDeadline = std::numeric_limits<double>::infinity();

}  // namespace

const Step& Scheduler::plan() {
  PLAIT_CHECK(!idle());
  step_.clear();
  step_work_ = Work::step();
  rows_left_ = limits_.step_tokens;

  // Goes round again only if cache hits took the pages that had been found for the oldest.
  while (rows_left_ == limits_.step_tokens) {
    admit();
    make_room();
    schedule_decodes();
    schedule_drafts();
    schedule_prefills();
  }
  for (const Sequence* sequence : running_) {
    if (sequence->step_tokens > 0) write_segment(*sequence);
  }
  for (const Prefilled& done : step_.prefilled) fork_samples(done.request);
  return step_;
}

// The last token must run for its logits, and so must those whose rows are yet to be scored.
std::span<const TokenId> Scheduler::skippable_tokens(const Sequence& sequence) const {
  const SequenceGroup& group = group_of(sequence);
  return std::span(sequence.tokens)
      .first(group.scoring() ? group.prompt_reached : sequence.known() - 1);
}

void Scheduler::count_skipped(const Sequence& sequence) {
  SequenceGroup& group = group_of(sequence);
  if (group.prefilled() || sequence.tables.length() <= group.prompt_reached) return;
  group.cached_tokens += sequence.tables.length() - group.prompt_reached;
  group.prompt_reached = sequence.tables.length();
}

// Whether the leader is at work on the very page that the sequence needs next.
bool Scheduler::follows(const Sequence& sequence, const Sequence& leader) const {
  if (!kv::Cache::at_same_prefix(sequence.tables, leader.tables)) return false;
  const int first = sequence.tables.length() / kPageTokens * kPageTokens;
  const int end = first + kPageTokens;
  return end <= std::ssize(skippable_tokens(sequence)) && end <= leader.known() &&
         std::equal(sequence.tokens.begin() + first, sequence.tokens.begin() + end,
                    leader.tokens.begin() + first);
}

// Of its next `count` rows.
Work Scheduler::work_of(const Sequence& sequence, int count) const {
  const int first = sequence.tables.length();
  const int logit_rows = group_of(sequence).scoring()
                             ? count
                             : std::clamp(count - sequence.uncomputed() + 1, 0, count);
  Work work = Work::segment(first, count, logit_rows);
  if (sequence.step_tokens > 0) work.amounts[Work::positions_read] = count;
  return work;
}

void Scheduler::schedule_rows(Sequence& sequence, int count, kv::TokenKind kind) {
  step_work_ += work_of(sequence, count);
  cache_.append(sequence.tables, count, kind, step_.batch);
  cache_.publish(sequence.tables, sequence.tokens);
  sequence.step_tokens += count;
  rows_left_ -= count;
}

void Scheduler::schedule_decodes() {
  decoding_.clear();
  prefilling_.clear();
  for (Sequence* sequence : running_) {
    (sequence->is_decoding() ? decoding_ : prefilling_).push_back(sequence);
  }
  for (Sequence* sequence : decoding_) schedule_rows(*sequence, 1);
}

void Scheduler::schedule_drafts() {
  const bool prefill = !prefilling_.empty();
  const int kept_rows = prefill ? ceil_div(rows_left_, 2) : 0;
  const int kept_pages = prefill ? cache_.pages_to_append(prefilling_.front()->tables, 1) : 0;
  for (Sequence* sequence : decoding_) {
    if (sequence->drafts.empty()) continue;
    const int offered = std::min(static_cast<int>(sequence->drafts.size()), rows_left_ - kept_rows);
    const int count =
        cache_.appendable(sequence->tables, offered, kv::TokenKind::drafts, kept_pages);
    sequence->drafts.resize(count);
    sequence->unverified_drafts = count;
    if (count > 0) schedule_rows(*sequence, count, kv::TokenKind::drafts);
  }
}

// The oldest prompt is sure of half of what is left. The others go shortest first, and those that
// are shorter than it come before its second half.
void Scheduler::schedule_prefills() {
  if (prefilling_.empty()) return;
  spare_at_refusal_ = -1;  // New pages may be hits for the head of the queue.
  double deadline = kNoDeadline;
  double halfway = kNoDeadline;
  if (!decoding_.empty()) {
    const double answers = costs_.cautious_seconds(step_work_);
    deadline = std::max(limits_.step_seconds, answers * kMinStretch);
    halfway = (answers + deadline) / 2;
  }

  Sequence& oldest = *prefilling_.front();
  skip_cached(oldest);
  const int oldest_length = oldest.uncomputed();
  if (cache_.appendable(oldest.tables, 1) == 1) schedule_rows(oldest, 1);
  schedule_chunk(oldest, rows_left_ / 2, halfway);

  const auto others = std::span(prefilling_).subspan(1);
  std::ranges::sort(others, {}, [](const Sequence* sequence) {
    return std::pair(sequence->uncomputed(), sequence->sample);
  });
  for (Sequence* sequence : others) {
    if (rows_left_ == 0 || sequence->uncomputed() >= oldest_length) break;
    skip_cached(*sequence);
    if (!follows(*sequence, oldest) && !schedule_chunk(*sequence, rows_left_, deadline)) break;
  }
  if (!schedule_chunk(oldest, rows_left_, deadline)) return;
  for (Sequence* sequence : others) {
    if (sequence->step_tokens == 0) skip_cached(*sequence);
    if (!schedule_chunk(*sequence, rows_left_, deadline)) return;
  }
}

void Scheduler::skip_cached(Sequence& sequence) {
  cache_.skip_cached(sequence.tables, skippable_tokens(sequence));
  count_skipped(sequence);
}

// Returns whether it will have caught up.
bool Scheduler::schedule_chunk(Sequence& sequence, int max_rows, double max_seconds) {
  int most = cache_.appendable(sequence.tables, std::min(sequence.uncomputed(), max_rows));
  int count = max_seconds == kNoDeadline ? most : 0;
  while (count < most) {
    const int middle = most - (most - count) / 2;
    Work work = work_of(sequence, middle);
    work += step_work_;
    if (costs_.cautious_seconds(work) <= max_seconds) {
      count = middle;
    } else {
      most = middle - 1;
    }
  }
  if (count > 0) schedule_rows(sequence, count);
  return sequence.uncomputed() == 0;
}

void Scheduler::write_segment(const Sequence& sequence) {
  const int first = sequence.tables.length() - sequence.step_tokens;
  const int end = sequence.tables.length() - sequence.unverified_drafts;
  auto& tokens = step_.batch.tokens;
  const int row_of_position_0 = static_cast<int>(tokens.size()) - first;
  tokens.insert(tokens.end(), sequence.tokens.begin() + first, sequence.tokens.begin() + end);
  tokens.insert(tokens.end(), sequence.drafts.begin(), sequence.drafts.end());
  step_.batch.segments.push_back(
      {first, sequence.step_tokens, sequence.tables.groups(), sequence.tables.states()});
  step_.slots.push_back(sequence.slot);

  SequenceGroup& group = group_of(sequence);
  const RequestId request = sequence.sample.request;
  const int last_row = row_of_position_0 + end - 1;
  if (group.prefilled()) {
    if (end == sequence.known()) {
      step_.samples.push_back({sequence.sample, last_row, end, sequence.unverified_drafts});
    }
    return;
  }

  const int reached = group.prompt_reached;
  const int scored = std::min(end, group.prompt_length() - 1) - reached;
  if (group.scoring() && scored > 0) {
    step_.scores.push_back({request, row_of_position_0 + reached, reached + 1, scored});
  }
  group.prompt_reached = std::max(reached, end);
  if (!group.prefilled()) return;

  step_.prefilled.push_back({request, group.cached_tokens});
  counters_.prompt_tokens += group.prompt_length();
  counters_.cached_tokens += group.cached_tokens;
  if (group.request.max_tokens == 0) return;
  for (int index = 0; index < group.request.sample_count; ++index) {
    step_.samples.push_back({{request, index}, last_row, end, 0});
  }
}

}  // namespace plait::scheduler
