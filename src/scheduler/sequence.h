// A sample while it runs.
#pragma once
#include <string_view>
#include <vector>

#include "base/types.h"
#include "kv/cache.h"
#include "scheduler/step.h"

namespace plait::scheduler {

struct Sequence {
  int slot = 0;  // Below Limits::max_sequences. No two running sequences have the same.
  SampleId sample{};
  std::string_view salt;
  std::vector<TokenId> tokens;  // The known ones: the prompt, then what has been committed.
  int prompt_length = 0;
  int final_length = 0;  // It ends on reaching this many tokens, if not before.
  kv::BlockTables tables;

  // For the step being planned or run.
  std::vector<TokenId> drafts;
  int step_tokens = 0;
  int unverified_drafts = 0;  // The last of `drafts`, which have positions in `tables`.

  int known() const { return static_cast<int>(tokens.size()); }
  int uncomputed() const { return known() - tables.length(); }
  // Between steps: whether its next row yields a token that someone is waiting for.
  bool is_decoding() const { return known() > prompt_length && uncomputed() == 1; }
  // The most drafts that could be of use. The last token never needs one.
  int draft_room() const { return is_decoding() ? final_length - known() - 1 : 0; }
};

}  // namespace plait::scheduler
