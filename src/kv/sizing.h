// Converts between tokens and pages, for the memory plan and for admission.
#pragma once
#include "program/program.h"

namespace plait::kv {

// The pages that make a pool of `tokens` tokens. A group with a sliding window gets only the pages
// that `max_sequences` sequences can hold during a step of `step_tokens`.
int pool_pages(const program::CacheLayout& layout, int tokens, int max_sequences, int step_tokens);

// The fewest pages with which a lone sequence can reach `tokens` tokens. Here and below, `min_step`
// is the most tokens that may have to go in one step, as those of a two-way run do.
int sequence_pages(const program::CacheLayout& layout, int tokens, int min_step = 1);

// How long a lone sequence can grow in `pages` pages, up to `context_tokens`.
int longest_sequence(const program::CacheLayout& layout, int pages, int context_tokens,
                     int min_step = 1);

// The most pages of one group that the tokens of such a step can see.
int visible_pages(const program::Window& window, int min_step = 1);

}  // namespace plait::kv
