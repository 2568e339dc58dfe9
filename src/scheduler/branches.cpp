// Verifies a tree of drafts. A sequence's own drafts are the trunk, and each other path from the
// root is a branch: a fork of the sequence, with a copy-on-write last page, that lasts for one
// step. If the model's tokens follow a branch, that fork goes on as the sequence.
//
// A tree mask, as in SpecInfer or Medusa, would compute each node once. But it would put keys in
// other slots than plain decoding does, and so change the order of attention's sums. A fork has the
// same bits, and pays by computing the last known token and the shared drafts again.
#include <algorithm>
#include <utility>

#include "scheduler/scheduler.h"

namespace plait::scheduler {

void Scheduler::offer_branch(int slot, std::span<const TokenId> drafts) {
  Sequence& sequence = slots_[slot];
  drafts = drafts.first(std::min<size_t>(drafts.size(), sequence.draft_room()));
  const auto ends = std::ranges::mismatch(drafts, sequence.drafts);
  if (ends.in1 == drafts.end() || ends.in2 == sequence.drafts.end()) return;
  sequence.branches.push_back({.drafts = {drafts.begin(), drafts.end()},
                               .shared = static_cast<int>(ends.in1 - drafts.begin())});
}

// Branches are forked before their trunks grow, so what the trunks will need is set aside.
void Scheduler::schedule_branches() {
  const auto has_branches = [](const Sequence* sequence) { return !sequence->branches.empty(); };
  if (!prefilling_.empty() || std::ranges::none_of(decoding_, has_branches)) return;
  int kept_rows = 0;
  int kept_pages = 0;
  int kept_states = 0;
  for (const Sequence* sequence : decoding_) {
    const int count = 1 + static_cast<int>(sequence->drafts.size());
    kept_rows += count;
    kept_pages += cache_.pages_to_append(sequence->tables, count);
    kept_states += kv::Cache::states_to_append(sequence->tables, count);
  }
  int branches_left = limits_.branches;
  for (Sequence* sequence : decoding_) {
    for (Branch& branch : sequence->branches) {
      const int count = 1 + static_cast<int>(branch.drafts.size());
      if (branches_left == 0 || count + kept_rows > rows_left_ ||
          !cache_.can_branch(sequence->tables, count, kept_pages, kept_states)) {
        continue;
      }
      step_work_ += Work::segment(sequence->tables.length(), count, branch.own_drafts());
      cache_.branch(sequence->tables, branch.tables);
      cache_.append(branch.tables, count, kv::TokenKind::drafts, step_.batch);
      rows_left_ -= count;
      --branches_left;
    }
  }
}

// The trunk's rows give the logits up to where a branch parts from it.
void Scheduler::write_branches(Sequence& sequence) {
  auto& tokens = step_.batch.tokens;
  for (Branch& branch : sequence.branches) {
    if (!branch.tables.is_open()) continue;
    const int lead = branch.shared + 1;
    branch.row = static_cast<int>(tokens.size()) + lead;
    tokens.push_back(sequence.tokens.back());
    tokens.insert(tokens.end(), branch.drafts.begin(), branch.drafts.end());
    step_.batch.segments.push_back(
        branch.tables.last_segment(1 + static_cast<int>(branch.drafts.size())));
    step_.slots.push_back(sequence.slot);
    step_.samples.push_back(
        {sequence.sample, branch.row, sequence.known() + lead, branch.own_drafts() - 1, lead});
  }
}

// `token` has just left the trunk. If a branch has it there, that takes the trunk's place.
void Scheduler::take_branch(Sequence& sequence, TokenId token) {
  const int accepted = static_cast<int>(sequence.drafts.size()) - sequence.unverified_drafts;
  const auto taken = std::ranges::find_if(sequence.branches, [&](const Branch& branch) {
    return branch.tables.is_open() && branch.shared == accepted && branch.drafts[accepted] == token;
  });
  if (taken != sequence.branches.end()) {
    cache_.discard(sequence.tables);
    std::swap(sequence.tables, taken->tables);
    sequence.drafts = taken->drafts;
    sequence.unverified_drafts = taken->own_drafts() - 1;
    sequence.due_row = taken->row;
    ++counters_.draft_tokens;
    ++counters_.accepted_draft_tokens;
    ++counters_.taken_branches;
  }
  drop_branches(sequence);
}

void Scheduler::drop_branches(Sequence& sequence) {
  for (Branch& branch : sequence.branches) {
    if (!branch.tables.is_open()) continue;
    counters_.draft_tokens += branch.own_drafts();
    cache_.discard(branch.tables);
  }
  sequence.branches.clear();
}

bool Scheduler::is_due(const SampleRows& rows) const {
  if (rows.lead == 0) return true;
  const auto found = groups_.find(rows.sample.request);
  if (found == groups_.end()) return false;
  const Sequence* sequence = found->second.samples[rows.sample.index].sequence;
  return sequence != nullptr && sequence->due_row == rows.row;
}

}  // namespace plait::scheduler
