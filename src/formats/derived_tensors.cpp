#include "formats/derived_tensors.h"

#include <fmt/core.h>

#include "formats/tensor_edits.h"

namespace plait::formats {
namespace {

void join_head_gains(const Checkpoint& checkpoint, TensorEdits& tensors) {
  for (const std::string& first : tensors.matching("*_layernorm.norms.0.weight")) {
    const std::string module = first.substr(0, first.rfind(".norms."));
    std::vector<TensorPointer> heads;
    for (std::string name = first; checkpoint.tensors.contains(name);
         name = fmt::format("{}.norms.{}.weight", module, heads.size())) {
      heads.push_back(tensors.take(name));
    }
    tensors.add(module + ".weight", view_joined(std::move(heads)));
  }
}

// transformers leaves a text model of MiniMax M3 as it holds it.
void unstack_m3(TensorEdits& tensors) {
  if (tensors.matching("*.shared_experts.gate_up_proj.weight").empty()) return;
  for (const std::string& name : tensors.matching("*.gate_up_proj.weight")) {
    const std::string parent = name.substr(0, name.rfind("gate_up_proj"));
    const std::int64_t rows = tensors.rows_of(name) / 2;
    tensors.split(name, {{parent + "gate_proj", rows}, {parent + "up_proj", rows}});
  }
  for (const std::string& name : tensors.matching("*.mlp.gate.e_score_correction_bias")) {
    tensors.add(name.substr(0, name.rfind("gate.")) + "e_score_correction_bias",
                tensors.take(name));
  }
}

}  // namespace

Checkpoint with_derived_tensors(Checkpoint checkpoint) {
  TensorEdits tensors(checkpoint);
  join_head_gains(checkpoint, tensors);
  unstack_m3(tensors);
  const TensorPointer lm_head = checkpoint.find("lm_head.weight");
  if (lm_head && checkpoint.find("model.layers.0.self_attn.W_pack.weight")) {
    tensors.add("lm_head.inverse_norms", view_inverse_norms(lm_head));
  }
  return checkpoint;
}

}  // namespace plait::formats
