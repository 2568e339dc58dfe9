// Medusa (Cai et al., 2024) adds small draft heads to the target model. Draft head k predicts the
// token k + 2 places ahead from the last hidden state, so all drafts come from one pass, with no KV
// cache. Only the first draft head's next choices start branches.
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

  Outlook outlook(const Sequence& sequence, const DraftLimits& limits) override {
    if (features_->first_position(sequence) > last_computed(sequence)) return {};
    return {.max_drafts = static_cast<int>(outputs_.size()), .width = limits.width};
  }

  void propose(std::span<Proposal> proposals) override {
    for (Proposal& proposal : proposals) {
      if (proposal.rank == 0) trunks_.push_back(&proposal);
      if (trunks_.size() == rows_.size()) propose_for_trunks();
    }
    if (!trunks_.empty()) propose_for_trunks();
  }

 private:
  static int last_computed(const Sequence& sequence) { return sequence.known() - 2; }

  void propose_for_trunks() {
    const size_t width = features_->width();
    const int count = static_cast<int>(trunks_.size());
    for (int row = 0; row < count; ++row) {
      const Sequence& sequence = *trunks_[row]->sequence;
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
    size_t branches = 0;
    for (const Proposal* trunk : trunks_) branches = std::max(branches, trunk->branches.size());
    for (int head = 0; head < std::ssize(outputs_); ++head) {
      for (size_t path = 0; path <= (head == 0 ? 0 : branches); ++path) sample(head, path);
    }
    executor.wait();
    trunks_.clear();
  }

  // Extends each trunk, or with a `path` above 0 one of its branches.
  void sample(int head, size_t path) {
    sampling_for_.clear();
    for (Proposal* trunk : trunks_) {
      Proposal* proposal = path > trunk->branches.size() ? nullptr : trunk + path;
      const bool wants_more =
          proposal != nullptr && head < proposal->length && head == std::ssize(proposal->tokens);
      sampling_for_.push_back(wants_more ? proposal : nullptr);
    }
    sampler_.extend(sampling_for_, *model_.executor, {outputs_[head], model_.vocabulary});
  }

  DraftModel model_;
  std::unique_ptr<FeatureStore> features_;
  DraftSampler sampler_;
  std::vector<std::string> outputs_;
  std::vector<int> rows_;          // It counts up from 0.
  std::vector<Proposal*> trunks_;  // Each has one row of the batch.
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
