// Prompts for filling in the middle (Bavarian et al., "Efficient Training of Language Models to
// Fill in the Middle", 2022).
#pragma once
#include "engine/load/text_processor.h"

namespace plait::engine {

// See Engine::infill_request(). The texts stay text, whichever control tokens they spell.
// `max_tokens` is as for TextProcessor::encode().
Request make_infill_request(const Infill& infill, const TextProcessor& processor, int max_tokens);

}  // namespace plait::engine
