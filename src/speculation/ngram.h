// Drafts by finding where the sequence's last tokens occurred before, and copying what followed.
#pragma once
#include <cstdint>
#include <memory>

#include "speculation/drafter.h"

namespace plait::speculation {

std::unique_ptr<Drafter> make_ngram_drafter(int slots);

// The memory that it takes for `slots` sequences that hold `tokens` between them.
std::int64_t ngram_memory_bytes(int slots, int tokens);

}  // namespace plait::speculation
