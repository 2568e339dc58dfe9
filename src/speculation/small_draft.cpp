// Drafts with a smaller model. It has its own pages and prefix cache, and computes nothing for a
// sequence until it is asked to.
#include "speculation/small_draft.h"

#include <algorithm>
#include <utility>

#include "kv/cache.h"

namespace plait::speculation {
namespace {

// A backlog up to this long rides along with the first draft, in one batch with other sequences.
constexpr int kMostCarriedRows = 4;

class SmallDrafter final : public Drafter {
 public:
  SmallDrafter(DraftModel model, DraftSampler sampler, int slots, kv::Reuse reuse)
      : model_(std::move(model)),
        sampler_(std::move(sampler)),
        cache_(model_.layout, model_.capacity.pages, reuse),
        states_(slots) {}

  double relative_cost() const override { return model_.relative_cost; }

  void forget(int slot) override {
    State& state = states_[slot];
    if (state.tables.is_open()) cache_.close(state.tables);
    state.stored_drafts.clear();
    clear_batch();  // It has something only if the executor has thrown.
  }

  Outlook outlook(const Sequence& sequence) override {
    const int most_drafts = model_.context_tokens - sequence.known() + 1;
    if (most_drafts <= 0) {
      forget(sequence.slot);
      return {};
    }
    State& state = states_[sequence.slot];
    if (!state.tables.is_open()) cache_.open(state.tables, sequence.salt);
    drop_rejected_drafts(sequence, state);
    cache_.skip_cached(state.tables, all_but_last(sequence));
    const int behind = backlog(sequence);
    if (cache_.pages_to_advance(state.tables, behind + 1) > cache_.pages_available()) return {};
    return {.most_drafts = most_drafts, .backlog = behind};
  }

  void catch_up(const Sequence& sequence, int positions) override {
    kv::Tables& tables = states_[sequence.slot].tables;
    cache_.skip_cached(tables, all_but_last(sequence));  // Another sample may have just done it.
    for (int left = std::min(positions, backlog(sequence)); left > 0;) {
      const int count = cache_.appendable(tables, std::min(left, model_.capacity.step_tokens));
      if (count == 0) return;
      add_segment(tables, std::span(sequence.tokens).subspan(tables.length(), count));
      run_batch();
      cache_.settle(tables, all_but_last(sequence));
      left -= count;
    }
  }

  void propose(std::span<Proposal> proposals) override {
    const int most_carried = std::min(kMostCarriedRows, model_.capacity.step_tokens - 1);
    int passes = 0;
    for (const Proposal& proposal : proposals) {
      const int behind = backlog(*proposal.sequence);
      if (behind > most_carried) catch_up(*proposal.sequence, behind);
      passes = std::max(passes, proposal.length);
    }
    for (int pass = 0; pass < passes; ++pass) {
      for (Proposal& proposal : proposals) {
        if (pass < proposal.length && pass == std::ssize(proposal.tokens)) add_to_pass(proposal);
      }
      run_batch();
    }
  }

 private:
  struct State {
    kv::Tables tables;
    std::vector<TokenId> stored_drafts;  // The last positions of `tables`, until they are checked.
  };

  static std::span<const TokenId> all_but_last(const Sequence& sequence) {
    return std::span(sequence.tokens).first(sequence.known() - 1);
  }

  int backlog(const Sequence& sequence) const {
    return sequence.known() - 1 - states_[sequence.slot].tables.length();
  }

  void drop_rejected_drafts(const Sequence& sequence, State& state) {
    const auto known = all_but_last(sequence);
    size_t valid = std::min(state.tables.length() - state.stored_drafts.size(), known.size());
    const auto since = known.subspan(valid);
    valid += std::ranges::mismatch(since, state.stored_drafts).in1 - since.begin();
    cache_.settle(state.tables, known.first(valid));
    state.stored_drafts.clear();
  }

  void add_to_pass(Proposal& proposal) {
    State& state = states_[proposal.sequence->slot];
    const std::span<const TokenId> tokens =
        proposal.tokens.empty()
            ? std::span(proposal.sequence->tokens).subspan(state.tables.length())
            : std::span<const TokenId>(proposal.tokens).last(1);
    const int count = static_cast<int>(tokens.size());
    if (count > model_.capacity.step_tokens || cache_.appendable(state.tables, count) < count)
      return;
    if (std::ssize(batch_.tokens) + count > model_.capacity.step_tokens ||
        std::ssize(rows_) == model_.capacity.picked_rows) {
      run_batch();
    }
    add_segment(state.tables, tokens);
    state.stored_drafts = proposal.tokens;
    rows_.push_back(static_cast<int>(batch_.tokens.size()) - 1);
    drawing_.push_back(&proposal);
  }

  void add_segment(kv::Tables& tables, std::span<const TokenId> tokens) {
    const int count = static_cast<int>(tokens.size());
    batch_.segments.push_back({tables.length(), count, tables.groups()});
    cache_.append(tables, count, batch_.copies);
    // The target may know tokens that this model has no row for.
    for (const TokenId token : tokens)
      batch_.tokens.push_back(token < model_.vocabulary ? token : 0);
  }

  void run_batch() {
    if (batch_.tokens.empty()) return;
    model_.executor->submit(batch_);
    model_.executor->wait();
    if (!rows_.empty()) {
      model_.executor->pick(rows_);
      const backend::Rows logits = model_.executor->read(program::kLogits);
      for (int row = 0; row < std::ssize(rows_); ++row)
        sampler_.extend(*drawing_[row], logits[row]);
    }
    clear_batch();
  }

  void clear_batch() {
    batch_.tokens.clear();
    batch_.segments.clear();
    batch_.copies.clear();
    rows_.clear();
    drawing_.clear();
  }

  DraftModel model_;
  DraftSampler sampler_;
  kv::Cache cache_;
  std::vector<State> states_;

  backend::Batch batch_;
  std::vector<int> rows_;           // To pick...
  std::vector<Proposal*> drawing_;  // ...and for whom.
};

}  // namespace

std::unique_ptr<Drafter> make_small_drafter(DraftModel model, DraftSampler sampler, int slots,
                                            kv::Reuse reuse) {
  return std::make_unique<SmallDrafter>(std::move(model), std::move(sampler), slots, reuse);
}

}  // namespace plait::speculation
