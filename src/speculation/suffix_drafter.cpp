// Each token that the statistics or the grammar suggest gets a probability. The trunk follows the
// likeliest, and the best of those that it passed over start the branches.
#include "speculation/suffix_drafter.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "grammar/lookahead.h"

namespace plait::speculation {
namespace {

// These weigh against those of matches. Where a grammar has few ways to go on, little is left for
// tokens that nothing foretells.
constexpr double kOtherTokensWeight = 1;
constexpr double kOtherTokensWeightAmongWays = 0.1;
constexpr double kForcedInnerWeight = 8;
constexpr double kForcedLastWeight = 0.4;
constexpr double kSeveralWaysWeight = 0.3;

// No match is long enough to make a draft certain.
constexpr double kMaxProbability = 0.995;

class SuffixDrafter final : public Drafter {
 public:
  SuffixDrafter(int slots, std::optional<SuffixStatistics> statistics)
      : statistics_(std::move(statistics)), trees_(slots) {}

  double relative_cost() const override { return 1e-4; }
  bool lets_steps_queue() const override { return true; }

  void remember(const Sequence& sequence) override {
    if (statistics_) statistics_->remember(sequence);
  }

  void forget(int slot) override {
    if (statistics_) statistics_->forget(slot);
    trees_[slot].clear();
  }

  Outlook outlook(const Sequence& sequence, const DraftLimits& limits) override {
    if (!statistics_ && limits.matcher == nullptr) return {};
    if (statistics_) prediction_ = statistics_->read(sequence);
    std::vector<DraftPath>& tree = trees_[sequence.slot];
    tree.assign(1, {});
    forks_.clear();
    extend(sequence, limits, tree[0], 1, limits.width > 1);
    if (tree[0].tokens.empty()) return {};

    // A branch takes a row for the last known token and for each draft.
    std::ranges::stable_sort(forks_, std::greater(),
                             [](const Fork& fork) { return fork.reach / (fork.depth + 2); });
    for (const Fork& fork : forks_) {
      if (std::ssize(tree) == limits.width) break;
      DraftPath branch = tree[0];
      branch.shared = fork.depth;
      branch.tokens.resize(fork.depth);
      branch.grades.resize(fork.depth);
      add(sequence, branch, fork.choice, fork.cursor);
      extend(sequence, limits, branch, fork.reach, false);
      tree.push_back(std::move(branch));
    }
    return {.max_drafts = limits.length, .width = static_cast<int>(tree.size()), .paths = tree};
  }

  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      proposal.tokens = trees_[proposal.sequence->slot][proposal.rank].tokens;
      proposal.tokens.resize(proposal.length);
    }
  }

 private:
  struct Choice {
    TokenId token;
    double probability;  // Until all choices are listed, it is their weight.
  };

  // Where a branch could part from the trunk.
  struct Fork {
    int depth;
    Choice choice;
    double reach;
    SuffixStatistics::Cursor cursor;
  };

  // `reach` is the probability of the path so far. The first draft is made however unlikely it is,
  // since a probe may show that it is underrated.
  void extend(const Sequence& sequence, const DraftLimits& limits, DraftPath& path, double reach,
              bool lists_forks) {
    while (std::ssize(path.tokens) < limits.length) {
      list_choices(limits, path.tokens);
      if (choices_.empty()) return;
      const Choice best = choices_[0];
      if (!path.tokens.empty() && reach * best.probability < limits.min_reach) return;
      for (const Choice& other : std::span(choices_).subspan(1)) {
        if (!lists_forks || reach * other.probability < limits.min_reach) break;
        forks_.push_back({static_cast<int>(path.tokens.size()), other, reach * other.probability,
                          cursor_after(other.token)});
      }
      reach *= best.probability;
      add(sequence, path, best, cursor_after(best.token));
    }
  }

  SuffixStatistics::Cursor cursor_after(TokenId token) const {
    return prediction_.cursor.after(token, prediction_.matches);
  }

  void add(const Sequence& sequence, DraftPath& path, Choice choice,
           const SuffixStatistics::Cursor& cursor) {
    path.tokens.push_back(choice.token);
    path.grades.push_back(grade_of_probability(choice.probability));
    prediction_.cursor = cursor;
    if (statistics_) statistics_->predict(sequence, path.tokens, prediction_);
  }

  // The likeliest comes first. A stop token is no use as a draft, but takes its share.
  void list_choices(const DraftLimits& limits, std::span<const TokenId> drafts) {
    choices_.clear();
    for (const auto& match : prediction_.matches) vote(match.token, match.weight);
    const auto is_stop = [&](const Choice& choice) {
      return std::ranges::binary_search(limits.stops, choice.token);
    };
    double total = kOtherTokensWeight;
    if (limits.matcher != nullptr) {
      grammar::Lookahead ahead(*limits.matcher, drafts);
      const std::vector<grammar::Lookahead::Way> ways = ahead.ways();
      std::erase_if(choices_, [&](const Choice& choice) { return !ahead.allows(choice.token); });
      for (const auto& [token, is_inner] : ways) {
        const double alone = is_inner ? kForcedInnerWeight : kForcedLastWeight;
        vote(token,
             ways.size() == 1 ? alone : kSeveralWaysWeight / static_cast<double>(ways.size()));
        total = kOtherTokensWeightAmongWays;
      }
    }
    for (const Choice& choice : choices_) total += choice.probability;
    std::erase_if(choices_, is_stop);
    for (Choice& choice : choices_) choice.probability *= kMaxProbability / total;
    std::ranges::sort(choices_, std::greater(), [](const Choice& choice) {
      return std::pair(choice.probability, choice.token);
    });
  }

  void vote(TokenId token, double weight) {
    const auto found = std::ranges::find(choices_, token, &Choice::token);
    if (found == choices_.end()) return choices_.push_back({token, weight});
    found->probability += weight;
  }

  std::optional<SuffixStatistics> statistics_;
  std::vector<std::vector<DraftPath>> trees_;

  // These describe the end of the path that is being extended.
  SuffixStatistics::Prediction prediction_;
  std::vector<Choice> choices_;
  std::vector<Fork> forks_;
};

}  // namespace

std::unique_ptr<Drafter> make_suffix_drafter(const SuffixStatistics::Sizes& sizes) {
  return std::make_unique<SuffixDrafter>(sizes.slots, SuffixStatistics(sizes));
}

std::unique_ptr<Drafter> make_grammar_drafter(int slots) {
  return std::make_unique<SuffixDrafter>(slots, std::nullopt);
}

}  // namespace plait::speculation
