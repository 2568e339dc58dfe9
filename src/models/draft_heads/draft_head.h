// Draft heads: small networks that guess a model's next tokens from its hidden states.
#pragma once
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"
#include "formats/checkpoint.h"
#include "models/model.h"

namespace plait::models {

enum class DraftHeadKind { eagle, medusa, mtp };  // EAGLE-3 counts as `eagle`.

// A draft head's tensors have this prefix where its hook puts them in the target's program.
inline constexpr const char* kHookPrefix = "hook.";

// Its program's input is a row of features, `hparams.hidden_size` wide.
//
// An EAGLE pairs the features of each position with the next token. For a picked row it gives
// `hparams.vocabulary` logits for the token after that, and kFeatures for the next row.
//
// Medusa has no cache. It gives medusa_logits(i) for each i below `hparams.layers`.
struct DraftHead {
  DraftHeadKind kind;
  Model model;
  HiddenStateHook hook;  // The target is recorded with this.
};

std::string medusa_logits(int head);

// Returns nothing if it looks like a model in its own right.
std::optional<DraftHeadKind> infer_head_kind(const formats::ModelFiles& files,
                                             const formats::Config& config);

// Throws an Error for a draft head that was named in place of its model.
void check_not_a_head(const formats::ModelFiles& files, const formats::Config& config);

// Each throws an Error for a setting that is not supported, or a head made for another model.
DraftHead eagle(const formats::Config& config, const Hyperparameters& target);
DraftHead eagle3(const formats::Config& config, const Hyperparameters& target);
bool is_eagle3(const formats::Config& config);
// Medusa's configs often count too few heads, so its tensors decide if they are at hand.
DraftHead medusa(const formats::Config& config, const Hyperparameters& target,
                 const std::optional<formats::Checkpoint>& checkpoint);

// A draft head borrows the target's embedding and lm_head unless it has its own, and the target's
// program holds the weights of the hook. These give each program its tensors.
formats::Checkpoint tensors_for_head(const formats::Checkpoint& head,
                                     const formats::Checkpoint& target,
                                     const program::Program& head_program,
                                     const program::Program& target_program);
formats::Checkpoint tensors_for_target(const formats::Checkpoint& head, formats::Checkpoint target,
                                       const program::Program& target_program);

// Returns the target's token id for each of the draft head's logits, or nothing if they are the
// same.
std::vector<TokenId> read_target_ids(const formats::Checkpoint& head, int head_vocabulary,
                                     int target_vocabulary);

}  // namespace plait::models
