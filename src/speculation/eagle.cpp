// EAGLE (Li et al., "EAGLE: Speculative Sampling Requires Rethinking Feature Uncertainty", 2024) is
// a small decoder that reads the target model's hidden states, or features. Its row for a position
// pairs that position's features with the next token, and predicts the next features, from which a
// draft is sampled.
//
// Rows of known tokens use the target's features, and stay in the draft head's KV cache. Rows of
// drafts use its own predictions, and are dropped even if the drafts are accepted.
#include "speculation/eagle.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <utility>

#include "models/model.h"

namespace plait::speculation {
namespace {

class EagleDrafter final : public ModelDrafter {
 public:
  EagleDrafter(DraftModel head, std::vector<TokenId> target_ids,
               std::unique_ptr<FeatureStore> features, DraftSampler sampler, int slots,
               kv::Reuse reuse)
      : ModelDrafter(std::move(head), reuse, features->width()),
        features_(std::move(features)),
        sampler_(std::move(sampler)),
        states_(slots),
        target_ids_(std::move(target_ids)) {}

  void observe(const backend::Batch& batch, backend::Executor& target) override {
    features_->record(batch, target);
  }
  FeatureStore* features() override { return features_.get(); }

  void forget(int slot) override {
    if (states_[slot].tables.is_open()) cache().close(states_[slot].tables);
  }

  Outlook outlook(const Sequence& sequence, const DraftLimits& limits) override {
    State& state = states_[sequence.slot];
    const int end = sequence.known() - 1;
    const int first_held = features_->first_position(sequence);
    if (first_held >= end) return {};
    if (!state.tables.is_open() || next_position(state) < first_held ||
        end - state.start > model().context_tokens ||
        state.long_features != sequence.tables.long_rope() ||
        state.tables.long_rope() != model().layout.uses_long_rope(end - state.start)) {
      start_over(sequence, first_held);
    }
    const auto tokens = row_tokens(sequence);
    cache().skip_cached(state.tables, tokens.first(tokens.size() - 1));
    const int rows = backlog(sequence) + 1;
    if (rows == 0 || cache().pages_to_advance(state.tables, rows) > cache().pages_available()) {
      return {};
    }
    return {.max_drafts = model().context_tokens - (end - state.start) + 1,
            .backlog = rows - 1,
            .width = limits.width};
  }

  void catch_up(const Sequence& sequence, int positions) override {
    kv::BlockTables& tables = states_[sequence.slot].tables;
    const auto tokens = row_tokens(sequence);
    cache().skip_cached(tables,
                        tokens.first(tokens.size() - 1));  // Another sample may have done it.
    for (int left = std::min(positions, backlog(sequence)); left > 0;) {
      const int count = room(tables, left);
      if (count == 0) return;
      add_known_rows(sequence, count, nullptr);
      run_batch();
      cache().settle(tables, tokens);
      left -= count;
    }
  }

  void propose(std::span<Proposal> proposals) override {
    ModelDrafter::propose(proposals);
    for (const Proposal& proposal : proposals) {
      cache().settle(states_[proposal.sequence->slot].tables, row_tokens(*proposal.sequence));
    }
  }

 private:
  struct State {
    kv::BlockTables tables;
    int start = 0;                     // The first row is at this position of the target.
    bool long_features = false;        // The target made the features with its long RoPE factors.
    std::vector<kv::ImageRun> images;  // Those that the features show, at the positions of rows.
  };

  static int next_position(const State& state) { return state.start + state.tables.length(); }

  std::span<const TokenId> row_tokens(const Sequence& sequence) const {
    return std::span(sequence.tokens).subspan(states_[sequence.slot].start + 1);
  }

  // The draft head reads from the beginning if it can. A text that is too long for it is cut to
  // half of its context, so that reading again is rare.
  void start_over(const Sequence& sequence, int first_held) {
    forget(sequence.slot);
    State& state = states_[sequence.slot];
    const int end = sequence.known() - 1;
    const int context = model().context_tokens;
    state.start = end - first_held > context ? end - ceil_div(context, 2) : first_held;
    state.long_features = sequence.tables.long_rope();
    // The prefix cache finds pages by their rows' tokens, so the salt holds what else the rows
    // depend on: where they start, the token there, and the RoPE factors and adapter that made the
    // features.
    const std::string salt =
        fmt::format("{} {} {} {} {}", state.start, sequence.tokens[state.start],
                    state.long_features, sequence.adapter, sequence.salt);
    state.images.assign(sequence.images.begin(), sequence.images.end());
    for (kv::ImageRun& run : state.images) {
      const int run_end = std::max(run.end() - state.start, 0);
      run.start = std::max(run.start - state.start, 0);
      run.length = run_end - run.start;
      run.is_two_way = false;  // The head reads features, like those of any tokens.
      run.columns = 0;
    }
    cache().open(state.tables, {.salt = salt,
                                .long_rope = model().layout.uses_long_rope(end - state.start),
                                .images = state.images});
  }

  int backlog(const Sequence& sequence) const override {
    return sequence.known() - 2 - next_position(states_[sequence.slot]);
  }

  void add_known_rows(const Sequence& sequence, int count, Proposal* sampling_for) {
    State& state = states_[sequence.slot];
    const int first = next_position(state);
    const auto tokens = std::span(sequence.tokens).subspan(first + 1, count);
    features_->read(sequence, first, add_segment(state.tables, tokens, sampling_for));
  }

  kv::BlockTables& tables_of(const Sequence& sequence) override {
    return states_[sequence.slot].tables;
  }

  void add_to_pass(Proposal& proposal, kv::BlockTables& tables) override {
    const int count = proposal.tokens.empty() ? backlog(*proposal.sequence) + 1 : 1;
    if (room(tables, count) < count) return;
    if (proposal.tokens.empty()) return add_known_rows(*proposal.sequence, count, &proposal);
    const auto input = add_segment(tables, std::span(proposal.tokens).last(1), &proposal);
    std::ranges::copy(proposal.features, input.begin());
  }

  void sample_drafts(std::span<Proposal* const> proposals, backend::Executor& executor) override {
    const backend::Rows features = executor.read(models::kFeatures);
    for (int row = 0; row < std::ssize(proposals); ++row) {
      Proposal& proposal = *proposals[row];
      proposal.features.assign(features[row].begin(), features[row].end());
      if (!proposal.tokens.empty()) continue;
      for (Proposal& branch : proposal.branches) branch.features = proposal.features;
    }
    const int width =
        target_ids_.empty() ? model().vocabulary : static_cast<int>(target_ids_.size());
    sampler_.extend(proposals, executor, {program::kLogits, width, target_ids_});
  }

  std::unique_ptr<FeatureStore> features_;
  DraftSampler sampler_;
  std::vector<State> states_;
  std::vector<TokenId> target_ids_;
};

}  // namespace

std::unique_ptr<Drafter> make_eagle_drafter(DraftModel head, std::vector<TokenId> target_ids,
                                            std::unique_ptr<FeatureStore> features,
                                            DraftSampler sampler, int slots, kv::Reuse reuse) {
  return std::make_unique<EagleDrafter>(std::move(head), std::move(target_ids), std::move(features),
                                        std::move(sampler), slots, reuse);
}

}  // namespace plait::speculation
