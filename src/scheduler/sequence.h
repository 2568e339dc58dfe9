// A sample while it runs: its tokens, and the KV pages of those that have been computed.
#pragma once
#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "kv/cache.h"
#include "scheduler/image_cache.h"
#include "scheduler/step.h"

namespace plait::scheduler {

// Drafts that part from a sequence's own, which are the trunk. See branches.cpp.
struct Branch {
  std::vector<TokenId> drafts;
  int shared = 0;          // So many of the first drafts are also the trunk's.
  kv::BlockTables tables;  // They are open if the step has rows for it.
  int row = 0;             // That of its first own draft.

  int own_drafts() const { return static_cast<int>(drafts.size()) - shared; }
};

struct Sequence {
  int slot = 0;  // It is below Limits::max_sequences, and no other running sequence has it.
  SampleId sample{};
  std::string_view salt;
  int adapter = backend::kNoAdapter;
  std::vector<TokenId> tokens;  // The known tokens: the prompt, then those that were committed.
  int prompt_length = 0;
  int final_length = 0;  // The sample ends on reaching this many tokens, if not before.
  kv::BlockTables tables;
  // The tables never grow past this: the last token needs no KV, and LongRoPE's short factors end.
  int max_positions = 0;
  std::int64_t prefill_ticket = 0;  // The prefill with the lowest ticket leads the others.
  bool is_blocked = false;          // See Scheduler::set_blocked().
  bool is_restoring = false;        // See Limits::on_prefix.

  kv::ImageRuns images;  // Those of the prompt.
  ImageClaim image;      // The next image that it has to compute. It may be null.
  int claimed_image = 0;
  std::int64_t image_ticket = 0;  // The wanted image with the lowest ticket is encoded next.

  // These five describe the step that is being planned or run.
  std::vector<TokenId> drafts;
  int step_tokens = 0;
  int unverified_drafts = 0;  // So many of the last drafts have positions in `tables`.
  std::vector<Branch> branches;
  std::optional<int> due_row;  // The row of the branch that has taken the trunk's place.

  // Its row in the step that Scheduler::plan_next() queued. Like a draft, that has the last
  // position in `tables`, and counts as computed only once its token proves to be the committed
  // one.
  struct Queued {
    int row;
    TokenId token;
  };
  std::optional<Queued> queued;

  kv::PrefixKey prefix_key() const { return {salt, tables.long_rope(), adapter, images}; }
  bool sits_out() const { return is_blocked || is_restoring || awaits_image(); }
  int known() const { return static_cast<int>(tokens.size()); }
  int uncomputed() const { return known() - tables.length() + (queued ? 1 : 0); }
  // Between steps, this says whether one more row gives the next token of an answer under way.
  bool is_decoding() const { return known() > prompt_length && uncomputed() == 1; }
  // The most drafts that the next step could verify.
  int draft_room() const { return is_decoding() && !is_blocked ? max_positions - known() : 0; }

  kv::ImageRuns runs_ahead() const { return kv::runs_from(images, tables.length()); }
  // How many of the uncomputed tokens come before one that lacks its embeddings.
  int computable() const {
    const bool has_rows = image && image->is_ready();
    for (const kv::ImageRun& run : runs_ahead()) {
      if (!has_rows || run.image != claimed_image) return std::max(run.start - tables.length(), 0);
    }
    return uncomputed();
  }
  bool awaits_image() const { return !runs_ahead().empty() && computable() == 0; }
  // The fewest rows with which it can go on.
  int min_rows() const {
    const kv::ImageRuns runs = runs_ahead();
    return !runs.empty() && runs[0].is_two_way && runs[0].start == tables.length() ? runs[0].length
                                                                                   : 1;
  }
  void release_passed_image() {
    const kv::ImageRuns runs = runs_ahead();
    if (runs.empty() || runs[0].image != claimed_image) image.reset();
  }
};

}  // namespace plait::scheduler
