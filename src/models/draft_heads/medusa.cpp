// Medusa (Cai and others, 2024): residual blocks on the target's last hidden state, in one stack
// for each token ahead.
#include "base/error.h"
#include "models/draft_heads/common.h"

namespace plait::models {
namespace {

constexpr Config::Range kCountRange{1, 64};

int count_heads(const formats::Checkpoint& tensors, const Hyperparameters& target) {
  int heads = 0;
  while (heads < kCountRange.max &&
         tensors.tensors.contains(fmt::format("{}.0.linear.weight", heads))) {
    ++heads;
  }
  if (heads == 0) {
    fail("{} has no Medusa heads. Leave out --speculative-mode, or name a Medusa checkpoint.",
         tensors.name);
  }
  for (const auto& [name, tensor] : tensors.tensors) {
    if (!name.starts_with("0.") || tensor->shape().size() != 2) continue;
    const int rows = name.ends_with("linear.weight") ? target.hidden_size : target.vocabulary;
    if (tensor->shape() == std::vector<std::int64_t>{rows, target.hidden_size}) continue;
    fail("{} has a matrix of {} by {}, where the served model needs {} by {}. {}.", tensors.name,
         tensor->shape()[0], tensor->shape()[1], rows, target.hidden_size, kOtherModelCure);
  }
  return heads;
}

}  // namespace

std::string medusa_logits(int head) { return fmt::format("{}.{}", program::kLogits, head); }

DraftHead medusa(const Config& config, const Hyperparameters& target,
                 const std::optional<formats::Checkpoint>& checkpoint) {
  check_fits(config, "hidden_size", target.hidden_size);
  check_fits(config, "vocab_size", target.vocabulary);
  const auto tensors = checkpoint ? std::optional(in_common_layout(*checkpoint)) : std::nullopt;
  const int blocks = config.integer("medusa_num_layers", kCountRange, 1);
  Hyperparameters hparams = target;
  hparams.layers =
      tensors ? count_heads(*tensors, target) : config.integer("medusa_num_heads", kCountRange);

  Builder b;
  const ValueId hidden = b.input(hparams.hidden_size);
  for (int head = 0; head < hparams.layers; ++head) {
    ValueId x = hidden;
    for (int block = 0; block < blocks; ++block) {
      const ValueId change =
          linear(b, x, hparams.hidden_size, fmt::format("{}.{}.linear", head, block), true);
      x = b.add(b.activate(change, program::Activation::silu), x);
    }
    std::string table = fmt::format("{}.{}.weight", head, blocks);
    if (tensors && !tensors->tensors.contains(table)) table = kDraftLmHead;
    b.output(medusa_logits(head), b.unembed(x, hparams.vocabulary, {table}));
  }
  return {DraftHeadKind::medusa, {hparams, std::move(b).finish()}, last_hidden_state};
}

}  // namespace plait::models
