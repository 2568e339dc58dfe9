// A config may tie the lm_head to the embedding although the weights have an lm_head of their own.
// transformers then uses that one, and so does plait. Only the weights can tell.
#pragma once
#include "base/log.h"
#include "engine/load/model_spec.h"
#include "formats/tensor_checks.h"

namespace plait::engine {

// Whether the model's weights are on this machine and look untied. It is quick, because it checks
// no cached file against its hash, and downloads nothing.
bool looks_untied(const ModelSpec& model);

// Whether that is so, and is not the work of damage to the cache, which this repairs.
bool confirm_untied(const ModelSpec& tied, const ModelSpec& untied);

// The memory plan comes before the download, and takes the config's word. If the weights turn out
// otherwise, this runs `start` once more, and looks_untied() then finds them on this machine.
template <class Start>
auto start_again_if_untied(const Start& start) {
  try {
    return start();
  } catch (const formats::OwnLmHead&) {
    log::info("The weights have an lm_head of their own, so the model is planned again.");
  }
  return start();
}

}  // namespace plait::engine
