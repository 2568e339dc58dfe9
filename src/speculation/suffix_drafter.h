// Drafts without weights: from suffix statistics, and from the text that a grammar forces.
#pragma once
#include <memory>

#include "speculation/drafter.h"
#include "speculation/suffix_statistics.h"

namespace plait::speculation {

std::unique_ptr<Drafter> make_suffix_drafter(const SuffixStatistics::Sizes& sizes);

// It has no statistics, and so drafts only for constrained answers.
std::unique_ptr<Drafter> make_grammar_drafter(int slots);

}  // namespace plait::speculation
