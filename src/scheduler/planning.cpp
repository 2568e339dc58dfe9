// What the running sequences compute in a step: a row for each one that decodes, then drafts, and
// then chunks of prefill in the rows and the time that are left.
#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "scheduler/scheduler.h"

namespace plait::scheduler {
namespace {

// Prefill may always lengthen a step by this factor, even if decoding alone passes the deadline.
constexpr double kMinStretch = 1.5;
constexpr double kNoDeadline = std::numeric_limits<double>::infinity();

}  // namespace

const Step& Scheduler::plan() {
  PLAIT_CHECK(!idle());
  step_.clear();
  if (!take_queued_step()) plan_rows();
  std::erase_if(started_, [&](RequestId request) { return !groups_.contains(request); });
  step_.started = started_;
  started_.clear();
  is_stalled_ = step_.batch.tokens.empty();
  image_seconds_ = 0;
  return step_;
}

void Scheduler::plan_rows() {
  step_work_ = Work::step();
  rows_left_ = limits_.step_tokens;

  // A second round is needed only if cache hits took the pages that make_room() had freed for the
  // oldest sequence.
  do {
    admit();
    claim_images();
    make_room();
    list_ready();
    schedule_branches();
    for (Sequence* sequence : decoding_) schedule_rows(*sequence, 1);
    schedule_drafts();
    schedule_prefills();
  } while (rows_left_ == limits_.step_tokens && !running_.front()->sits_out());
  for (Sequence* sequence : running_) {
    if (sequence->step_tokens == 0) continue;
    write_segment(*sequence);
    write_branches(*sequence);
  }
  for (const Prefilled& done : step_.prefilled) fork_samples(done.request);
}

// These tokens may come from the prefix cache. The last token must be computed for its logits, and
// so must those whose prompt logprobs are still to come.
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

// Whether the lead is computing the very page that the sequence needs next. The sequence then does
// better to wait, and take that page from the prefix cache.
bool Scheduler::needs_same_page(const Sequence& sequence, const Sequence& lead) const {
  if (!kv::Cache::at_same_prefix(sequence.tables, lead.tables)) return false;
  const int first = sequence.tables.length() / kPageTokens * kPageTokens;
  const int end = first + kPageTokens;
  return end <= std::ssize(skippable_tokens(sequence)) && end <= lead.known() &&
         std::equal(sequence.tokens.begin() + first, sequence.tokens.begin() + end,
                    lead.tokens.begin() + first) &&
         std::ranges::equal(kv::runs_starting_in(sequence.images, first / kPageTokens),
                            kv::runs_starting_in(lead.images, first / kPageTokens), {},
                            kv::spelling_of, kv::spelling_of);
}

// The work that the sequence's next `count` rows add to the step.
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
  rows_left_ = std::max(rows_left_ - count, 0);
}

void Scheduler::list_ready() {
  decoding_.clear();
  prefilling_.clear();
  for (Sequence* sequence : running_) {
    if (sequence->sits_out()) {
      sequence->drafts.clear();
    } else {
      (sequence->is_decoding() ? decoding_ : prefilling_).push_back(sequence);
    }
  }
}

// Drafts never preempt. They leave half of the rows to any prefill, and room for its fewest.
void Scheduler::schedule_drafts() {
  int kept_rows = 0;
  int kept_pages = 0;
  if (!prefilling_.empty()) {
    const Sequence& oldest = *prefilling_.front();
    const bool may_need_run = std::ranges::any_of(
        prefilling_, [](const Sequence* sequence) { return !sequence->runs_ahead().empty(); });
    kept_rows =
        std::clamp(may_need_run ? limits_.min_step : 0, ceil_div(rows_left_, 2), rows_left_);
    kept_pages = cache_.pages_to_append(oldest.tables, oldest.min_rows());
  }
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

// One prefill, the lead, gets half of the remaining rows and time, so that short prompts cannot
// starve a long one. Prefills that are shorter than the lead come next, shortest first. The lead
// then takes what it can use of the rest, and the longer prefills take what is left.
void Scheduler::schedule_prefills() {
  if (prefilling_.empty()) return;
  spare_at_refusal_.reset();  // The new pages may be cache hits for the next in the queue.
  double deadline = kNoDeadline;
  double halfway = kNoDeadline;
  if (!decoding_.empty()) {
    const double decode_seconds = costs_.cautious_seconds(step_work_);
    deadline = std::max(limits_.step_seconds - image_seconds_, decode_seconds * kMinStretch);
    halfway = (decode_seconds + deadline) / 2;
  }

  Sequence& lead = choose_lead_prefill();
  const int lead_length = lead.uncomputed();
  if (can_step(lead)) schedule_rows(lead, lead.min_rows());
  schedule_chunk(lead, rows_left_ / 2, halfway);

  std::erase(prefilling_, &lead);
  std::ranges::sort(prefilling_, {}, [](const Sequence* sequence) {
    return std::pair(sequence->uncomputed(), sequence->sample);
  });
  for (Sequence* sequence : prefilling_) {
    if (rows_left_ == 0 || sequence->uncomputed() >= lead_length) break;
    skip_cached(*sequence);
    if (needs_same_page(*sequence, lead)) continue;
    if (!schedule_chunk(*sequence, rows_left_, deadline)) break;
  }
  if (!schedule_chunk(lead, rows_left_, deadline)) return;
  pass_lead(lead);
  for (Sequence* sequence : prefilling_) {
    if (sequence->step_tokens == 0) skip_cached(*sequence);
    if (!schedule_chunk(*sequence, rows_left_, deadline)) return;
  }
}

// The prefill with the lowest ticket leads. If there is no page for it, the oldest prefill does,
// since make_room() guarantees a page only to the oldest sequence. Only the lead is sure of the
// rows for a two-way run, so in every other step such a run takes the lead.
Sequence& Scheduler::choose_lead_prefill() {
  const auto rank = [&](const Sequence* sequence) {
    return std::pair(run_took_lead_ || sequence->min_rows() == 1, sequence->prefill_ticket);
  };
  Sequence& first = **std::ranges::min_element(prefilling_, {}, rank);
  run_took_lead_ = !rank(&first).first;
  Sequence& oldest = *prefilling_.front();
  skip_cached(first);
  if (&first == &oldest || can_step(first)) return first;
  skip_cached(oldest);
  return oldest;
}

// When the lead has caught up, its client's other prefills go to the back, so that clients take
// turns and a list of long prompts does not hold back another client's prompt.
void Scheduler::pass_lead(const Sequence& lead) {
  for (Sequence* sequence : running_) {
    if (group_of(*sequence).client == group_of(lead).client) {
      sequence->prefill_ticket = next_prefill_ticket_++;
    }
  }
}

void Scheduler::skip_cached(Sequence& sequence) {
  cache_.skip_cached(sequence.tables, skippable_tokens(sequence),
                     group_of(sequence).request.cache_breakpoints);
  count_skipped(sequence);
  sequence.release_passed_image();
}

bool Scheduler::can_step(const Sequence& sequence) const {
  const int rows = sequence.min_rows();
  return sequence.computable() >= rows && cache_.appendable(sequence.tables, rows) == rows;
}

double Scheduler::seconds_for_images() const {
  Work decode = Work::step();
  bool has_decode = false;
  bool has_prefill = false;
  for (const Sequence* sequence : running_) {
    if (sequence->sits_out()) continue;
    (sequence->is_decoding() ? has_decode : has_prefill) = true;
    if (sequence->is_decoding()) decode += work_of(*sequence, 1);
  }
  if (!has_decode && !has_prefill) return limits_.step_seconds;
  Work chunk = Work::step();
  chunk += Work::segment(0, limits_.step_tokens, 0);
  if (!has_decode) return costs_.expected_seconds(chunk);
  const double decode_seconds = costs_.expected_seconds(decode);
  const double spare =
      std::max(limits_.step_seconds, decode_seconds * kMinStretch) - decode_seconds;
  return std::min(costs_.expected_seconds(chunk), spare) / (has_prefill ? 2 : 1);
}

// Finds by bisection the largest chunk that keeps the step within `max_seconds`, and schedules it.
// Returns whether the sequence then has no token that it could compute.
bool Scheduler::schedule_chunk(Sequence& sequence, int max_rows, double max_seconds) {
  int max_count = cache_.appendable(sequence.tables, std::min(sequence.computable(), max_rows));
  int count = max_seconds == kNoDeadline ? max_count : 0;
  while (count < max_count) {
    const int middle = max_count - (max_count - count) / 2;
    Work work = work_of(sequence, middle);
    work += step_work_;
    if (costs_.cautious_seconds(work) <= max_seconds) {
      count = middle;
    } else {
      max_count = middle - 1;
    }
  }
  const int first = sequence.tables.length();
  count = kv::uncut_length(sequence.images, first + count) - first;
  if (count > 0) schedule_rows(sequence, count);
  return sequence.computable() == 0;
}

// Adds the sequence's rows to the batch, and says which of their logits the engine must read.
void Scheduler::write_segment(const Sequence& sequence) {
  const int first = sequence.tables.length() - sequence.step_tokens;
  const int end = sequence.tables.length() - sequence.unverified_drafts;
  auto& tokens = step_.batch.tokens;
  const int row_of_position_0 = static_cast<int>(tokens.size()) - first;
  tokens.insert(tokens.end(), sequence.tokens.begin() + first, sequence.tokens.begin() + end);
  tokens.insert(tokens.end(), sequence.drafts.begin(), sequence.drafts.end());
  step_.batch.segments.push_back(sequence.tables.last_segment(sequence.step_tokens));
  write_images(sequence, step_.batch.segments.back());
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

  step_.prefilled.push_back({request, group.prompt_length(), group.cached_tokens,
                             sequence.images.empty() ? 0 : sequence.images.back().image + 1});
  if (group.request.max_tokens == 0) return;
  for (int index = 0; index < group.request.sample_count; ++index) {
    step_.samples.push_back({{request, index}, last_row, end, 0});
  }
}

}  // namespace plait::scheduler
