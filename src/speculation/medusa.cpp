// Medusa (Cai et al., 2024) adds small draft heads to the target model. Draft head k predicts the
// token k + 2 places ahead from the last hidden state, so all drafts come from one pass, with no KV
// cache. Only each one's sampled token is used, so the drafts form a chain.
#include "speculation/medusa.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "models/draft_heads/draft_head.h"

namespace plait::speculation {
namespace {

class MedusaDrafter final : public Drafter {
 public:
  MedusaDrafter(DraftModel model, int heads, std::unique_ptr<FeatureStore> features,
                DraftSampler sampler)
      : model_(std::move(model)),
        features_(std::move(features)),
        sampler_(std::move(sampler)),
        rows_(model_.capacity.picked_rows),
        input_(rows_.size() * features_->width()) {
    std::iota(rows_.begin(), rows_.end(), 0);
    for (int head = 0; head < heads; ++head) outputs_.push_back(models::medusa_logits(head));
  }

  double relative_cost() const override { return model_.relative_cost; }

  void observe(const backend::Batch& batch, backend::Executor& target) override {
    features_->record(batch, target);
  }
  FeatureStore* features() override { return features_.get(); }

  void forget(int /*slot*/) override {}

  Outlook outlook(const Sequence& sequence) override {
    if (features_->first_position(sequence) > last_computed(sequence)) return {};
    return {.max_drafts = static_cast<int>(outputs_.size())};
  }

  void propose(std::span<Proposal> proposals) override {
    for (size_t first = 0; first < proposals.size(); first += rows_.size()) {
      propose_at_once(proposals.subspan(first, std::min(rows_.size(), proposals.size() - first)));
    }
  }

 private:
  static int last_computed(const Sequence& sequence) { return sequence.known() - 2; }

  void propose_at_once(std::span<Proposal> proposals) {
    const size_t width = features_->width();
    const int count = static_cast<int>(proposals.size());
    for (int row = 0; row < count; ++row) {
      const Sequence& sequence = *proposals[row].sequence;
      features_->read(sequence, last_computed(sequence),
                      std::span(input_).subspan(row * width, width));
    }
    // The program looks at neither tokens nor positions.
    batch_.tokens.resize(count);
    batch_.segments = {{.first_position = 0, .token_count = count}};
    batch_.input = std::span(input_).first(count * width);
    backend::Executor& executor = *model_.executor;
    executor.submit(batch_);
    executor.pick(std::span(rows_).first(count));
    for (int head = 0; head < std::ssize(outputs_); ++head) {
      sampling_for_.clear();
      for (Proposal& proposal : proposals) {
        const bool wants_more = head < proposal.length && head == std::ssize(proposal.tokens);
        sampling_for_.push_back(wants_more ? &proposal : nullptr);
      }
      sampler_.extend(sampling_for_, executor, {outputs_[head], model_.vocabulary});
    }
    executor.wait();
  }

  DraftModel model_;
  std::unique_ptr<FeatureStore> features_;
  DraftSampler sampler_;
  std::vector<std::string> outputs_;
  std::vector<int> rows_;  // It counts up from 0.
  std::vector<Proposal*> sampling_for_;
  std::vector<float> input_;
  backend::Batch batch_;
};

}  // namespace

std::unique_ptr<Drafter> make_medusa_drafter(DraftModel model, int heads,
                                             std::unique_ptr<FeatureStore> features,
                                             DraftSampler sampler) {
  return std::make_unique<MedusaDrafter>(std::move(model), heads, std::move(features),
                                         std::move(sampler));
}

}  // namespace plait::speculation
