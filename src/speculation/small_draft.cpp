// This is speculative decoding with a draft model (Leviathan et al., 2023), though drafts are
// verified by equality with the target's sample and not by rejection sampling. The draft model has
// its own pages and prefix cache, and computes nothing for a sequence until it is asked to.
#include "speculation/small_draft.h"

#include <algorithm>
#include <utility>

namespace plait::speculation {
namespace {

class SmallDrafter final : public ModelDrafter {
 public:
  SmallDrafter(DraftModel model, DraftSampler sampler, int slots, kv::Reuse reuse)
      : ModelDrafter(std::move(model), reuse), sampler_(std::move(sampler)), states_(slots) {}

  void forget(int slot) override {
    State& state = states_[slot];
    if (state.tables.is_open()) cache().close(state.tables);
    state.stored_drafts.clear();
  }

  Outlook outlook(const Sequence& sequence, const DraftLimits& limits) override {
    const program::CacheLayout& layout = model().layout;
    const int max_positions =
        std::min(model().context_tokens, layout.same_rope_until(sequence.known()));
    const int max_drafts = max_positions - sequence.known() + 1;
    if (max_drafts <= 0) {
      forget(sequence.slot);
      return {};
    }
    State& state = states_[sequence.slot];
    // A draft model with LongRoPE has its own original context, and starts over when it is passed.
    const bool long_rope = layout.uses_long_rope(sequence.known());
    if (state.tables.long_rope() != long_rope) forget(sequence.slot);
    if (!state.tables.is_open()) {
      // A drafter that is the target itself has its adapters too. Any other has no updates.
      // It reads an image as its placeholder tokens, so its pages hold nothing of the image.
      cache().open(state.tables, {sequence.salt, long_rope, sequence.adapter});
    }
    drop_rejected_drafts(sequence, state);
    cache().skip_cached(state.tables, all_but_last(sequence));
    const int behind = backlog(sequence);
    if (cache().pages_to_advance(state.tables, behind + 1) > cache().pages_available()) return {};
    return {.max_drafts = max_drafts, .backlog = behind, .width = limits.width};
  }

  void catch_up(const Sequence& sequence, int positions) override {
    kv::BlockTables& tables = states_[sequence.slot].tables;
    cache().skip_cached(tables, all_but_last(sequence));  // Another sample may have just done it.
    for (int left = std::min(positions, backlog(sequence)); left > 0;) {
      const int count = room(tables, left);
      if (count == 0) return;
      add_segment(tables, std::span(sequence.tokens).subspan(tables.length(), count));
      run_batch();
      cache().settle(tables, all_but_last(sequence));
      left -= count;
    }
  }

 private:
  struct State {
    kv::BlockTables tables;
    std::vector<TokenId> stored_drafts;  // These end `tables` until they are verified.
  };

  static std::span<const TokenId> all_but_last(const Sequence& sequence) {
    return std::span(sequence.tokens).first(sequence.known() - 1);
  }

  int backlog(const Sequence& sequence) const override {
    return sequence.known() - 1 - states_[sequence.slot].tables.length();
  }

  void drop_rejected_drafts(const Sequence& sequence, State& state) {
    const auto known = all_but_last(sequence);
    size_t valid = std::min(state.tables.length() - state.stored_drafts.size(), known.size());
    const auto since = known.subspan(valid);
    valid += std::ranges::mismatch(since, state.stored_drafts).in1 - since.begin();
    cache().settle(state.tables, known.first(valid));
    state.stored_drafts.clear();
  }

  kv::BlockTables& tables_of(const Sequence& sequence) override {
    return states_[sequence.slot].tables;
  }

  void add_to_pass(Proposal& proposal, kv::BlockTables& tables) override {
    const std::span<const TokenId> tokens =
        proposal.tokens.empty() ? std::span(proposal.sequence->tokens).subspan(tables.length())
                                : std::span<const TokenId>(proposal.tokens).last(1);
    const int count = static_cast<int>(tokens.size());
    if (room(tables, count, kv::TokenKind::drafts) < count) return;
    add_segment(tables, tokens, &proposal);
    if (proposal.rank == 0) states_[proposal.sequence->slot].stored_drafts = proposal.tokens;
  }

  void sample_drafts(std::span<Proposal* const> proposals, backend::Executor& executor) override {
    sampler_.extend(proposals, executor, {program::kLogits, model().vocabulary});
  }

  DraftSampler sampler_;
  std::vector<State> states_;
};

}  // namespace

std::unique_ptr<Drafter> make_small_drafter(DraftModel model, DraftSampler sampler, int slots,
                                            kv::Reuse reuse) {
  return std::make_unique<SmallDrafter>(std::move(model), std::move(sampler), slots, reuse);
}

}  // namespace plait::speculation
