#include "engine/loop/masker.h"

#include <algorithm>

namespace plait::engine {
namespace {

using grammar::Work;
using scheduler::SampleId;

// A request whose masks were late counts as costly for this many steps. It then has only a little
// work of its own, and takes turns with the other costly ones at a quarter of a step's time.
constexpr int kCostlySteps = 16;
constexpr Work kCostlyRequestWork = 10'000;
constexpr double kCostlyWorkPerStepSecond = 0.25 * 200e6;

// A debt is carried over, since one step of the parser can far exceed the allowance.
void grant(MaskAllowance& allowance, Work work) {
  allowance.work = std::min<Work>(allowance.work, 0) + work;
}

}  // namespace

Masker::Masker(int usable_ids, int max_sequences, FindRequest find)
    : find_(std::move(find)),
      mask_words_(grammar::Matcher::mask_words(usable_ids)),
      max_sequences_(max_sequences),
      ordinary_work_(100'000 + Work{4} * usable_ids),
      cache_(grammar::MaskCache::max_bytes_for(usable_ids)) {}

void Masker::add(scheduler::RequestId id, scheduler::Scheduler& scheduler) {
  RequestState& request = *find_(id);
  if (!request.is_constrained()) return;
  request.use_mask_cache(cache_);
  for (int index = 0; index < request.sample_count(); ++index) {
    scheduler.set_blocked({id, index}, true);
  }
  // Its first mask is made at once, so that its prompt can run in the step that admits it.
  if (arrivals_.size() < max_sequences_) arrivals_.push_back({id, 0});
}

void Masker::forget_requests() {
  arrivals_.clear();
  prepared_.clear();
}

std::vector<SampleId> Masker::samples_to_prepare(const scheduler::Scheduler& scheduler) {
  std::vector<SampleId> samples = std::exchange(arrivals_, {});
  for (const scheduler::Sequence* sequence : scheduler.running()) {
    samples.push_back(sequence->sample);
  }
  std::erase_if(samples, [&](SampleId sample) {
    const RequestState* request = find_(sample.request);
    return request == nullptr || !request->is_constrained();
  });
  std::ranges::sort(samples);
  samples.erase(std::unique(samples.begin(), samples.end()), samples.end());
  return samples;
}

void Masker::prepare(scheduler::Scheduler& scheduler, double step_seconds) {
  std::vector<SampleId> samples = samples_to_prepare(scheduler);
  // The plan has room for the masks of running samples only.
  for (const SampleId sample : std::exchange(prepared_, samples)) {
    RequestState* request = find_(sample.request);
    if (request == nullptr || std::ranges::binary_search(samples, sample)) continue;
    request->release_mask(sample.index);
    scheduler.set_blocked(sample, true);
  }
  if (samples.empty()) return;
  cache_.trim();

  std::vector<std::span<SampleId>> costly;
  for (auto first = samples.begin(); first != samples.end();) {
    const auto end = std::ranges::upper_bound(samples, first->request, {}, &SampleId::request);
    const std::span<SampleId> own(std::exchange(first, end), end);
    MaskAllowance& allowance = find_(own[0].request)->mask_allowance();
    grant(allowance, allowance.costly_steps > 0 ? kCostlyRequestWork : ordinary_work_);
    if (prepare_request(own, scheduler)) {
      allowance.costly_steps = std::max(allowance.costly_steps - 1, 0);
    } else {
      allowance.costly_steps = kCostlySteps;
      costly.push_back(own);
    }
  }
  if (costly.empty()) return;

  // With no other request to hold up, the limit only keeps new ones from waiting long.
  const bool others_run =
      std::ranges::any_of(scheduler.running(), [&](const scheduler::Sequence* sequence) {
        return find_(sequence->sample.request)->mask_allowance().costly_steps < kCostlySteps;
      });
  Work work =
      others_run ? static_cast<Work>(step_seconds * kCostlyWorkPerStepSecond) : 4 * ordinary_work_;
  const auto first_turn = static_cast<std::ptrdiff_t>(turn_++ % costly.size());
  std::rotate(costly.begin(), costly.begin() + first_turn, costly.end());
  for (const std::span<SampleId> own : costly) {
    MaskAllowance& allowance = find_(own[0].request)->mask_allowance();
    grant(allowance, work);
    prepare_request(own, scheduler);
    work = std::max<Work>(allowance.work, 0);
    grant(allowance, 0);
  }
}

// The sample that has waited longest goes first. Returns whether all are ready.
bool Masker::prepare_request(std::span<SampleId> samples, scheduler::Scheduler& scheduler) {
  RequestState& request = *find_(samples[0].request);
  for (const SampleId sample : samples) request.matcher(sample.index);  // Makes the missing ones.
  std::ranges::sort(
      samples, {}, [&](SampleId sample) { return request.matcher(sample.index)->waiting_since(); });
  bool are_all_ready = true;
  for (const SampleId sample : samples) {
    const bool is_ready = request.matcher(sample.index)->prepare();
    scheduler.set_blocked(sample, !is_ready);
    are_all_ready &= is_ready;
  }
  return are_all_ready;
}

// The first tokens of a request's samples come from one row, and so share one mask.
void Masker::apply(const scheduler::Step& step, std::span<LogitsRow> rows) {
  size_t sampled_rows = 0;
  size_t masks = 0;
  int last_row = -1;
  for (const scheduler::SampleRows& sampled : step.samples) {
    sampled_rows += sampled.draft_count + 1;
    const bool is_new_row = std::exchange(last_row, sampled.row) != sampled.row;
    if (is_new_row && find_(sampled.sample.request)->is_constrained()) {
      masks += sampled.draft_count + 1;
    }
  }
  if (masks == 0) return;
  masks_.resize(masks * mask_words_);

  std::span<std::uint32_t> unused = masks_;
  std::span<std::uint32_t> mask;
  rows = rows.last(sampled_rows);
  last_row = -1;
  for (const scheduler::SampleRows& sampled : step.samples) {
    RequestState& request = *find_(sampled.sample.request);
    const bool is_new_row = std::exchange(last_row, sampled.row) != sampled.row;
    const auto drafts = step.drafts_of(sampled);
    for (int offset = 0; request.is_constrained() && offset <= sampled.draft_count; ++offset) {
      if (is_new_row) {
        mask = unused.first(mask_words_);
        unused = unused.subspan(mask_words_);
        request.matcher(sampled.sample.index)
            ->list_allowed(drafts.first(sampled.lead + offset), mask);
      }
      rows[offset].history.allowed = mask;
    }
    rows = rows.subspan(sampled.draft_count + 1);
  }
}

}  // namespace plait::engine
