// Converts between tokens and pages, for the memory plan and for admission.
#pragma once
#include "program/program.h"

namespace plait::kv {

// The pages that make a pool of `tokens` tokens. A group with a sliding window gets only the pages
// that `max_sequences` sequences can hold during a step of `step_tokens`.
int pool_pages(const program::CacheLayout& layout, int tokens, int max_sequences, int step_tokens);

// The fewest pages with which a lone sequence can reach `tokens` tokens.
int sequence_pages(const program::CacheLayout& layout, int tokens);

// How long a lone sequence can grow in `pages` pages, up to `context_tokens`.
int longest_sequence(const program::CacheLayout& layout, int pages, int context_tokens);

// The most pages of one group that a token can see.
int visible_pages(const program::Window& window);

}  // namespace plait::kv
