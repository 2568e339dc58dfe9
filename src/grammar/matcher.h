// Follows one answer through a grammar, and says which tokens may come next.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "grammar/mask_cache.h"
#include "grammar/unique_items.h"

namespace plait::grammar {

// The tokens that have a meaning of their own in a request.
struct TokenRoles {
  std::vector<TokenId> stops;    // Allowed wherever the answer may end. Sorted.
  std::vector<TokenId> markers;  // The special tokens that the grammar may spell out.
};

// The mask after a text, and whether the matcher gives up there, depend only on the grammar, the
// roles and that text. Drafts, the allowance and the cache decide only when a mask is ready.
class Matcher {
 public:
  // The grammar must be ready. `allowance` is the work that the matcher may still do: it lowers it,
  // and its owner raises it. All four must outlive the matcher.
  Matcher(MaskCache& cache, const Grammar& grammar, const TokenRoles& roles, Work& allowance);
  Matcher(const Matcher&) = delete;
  Matcher& operator=(const Matcher&) = delete;
  ~Matcher();

  static int mask_words(int usable_ids) { return (usable_ids + 31) / 32; }

  // Works on the next token's mask, within the allowance. Returns whether it is ready.
  bool prepare();
  // The lower this is, the longer the matcher has been waiting for that mask.
  std::int64_t waiting_since() const { return waiting_since_; }

  // Frees the masks that are ready, for a sample that will not run for a while.
  void release_masks();

  // Counts the first drafts that the answer can take, and whose following masks could be made
  // within the allowance. Those masks stay ready until a token leaves these drafts behind.
  int count_allowed(std::span<const TokenId> drafts);
  // Writes the mask for the token after `drafts`, as sampling::History::allowed has it. It is empty
  // after a fault, and after drafts that count_allowed() would not count. With no drafts, it is
  // made whatever the allowance.
  void list_allowed(std::span<const TokenId> drafts, std::span<std::uint32_t> mask);

  // Takes a token that was allowed, and is no stop. Returns whether nothing can follow it.
  bool advance(TokenId token);

  // Says why the next token's mask could not be made, or is empty.
  std::string_view fault() const;

 private:
  friend class Lookahead;
  friend class MaskCache;

  // The answer so far, or that and some drafts. Positions form a tree, and parents come first.
  struct Position {
    size_t parent = 0;
    TokenId draft = -1;
    size_t bytes_read = 0;  // Of the answer's text, or of the draft's.
    StateId state = kUnknownState;
    UniqueItems unique;
    std::shared_ptr<const TokenSet> tokens;  // Null until the mask is ready.
    std::vector<TokenId> markers;            // Those that are allowed.
    bool is_too_costly = false;
    bool is_out_of_items = false;

    bool is_ready() const { return tokens != nullptr || is_too_costly; }
  };

  Parser& parser() const { return entry_.parser; }
  bool work_on_last(Work& work_left);
  bool read_text(Work& work_left);
  void start_mask(Work& work_left);
  void continue_mask(Work& work_left);
  void keep_items_unique(Work& work_left);
  bool allows(const Position& position, TokenId token) const;
  size_t find_child(size_t parent, TokenId draft) const;  // It gives 0 if there is none.
  int follow(std::span<const TokenId> drafts, size_t& reached);
  void keep_subtree(size_t root);

  // These two are for the cache. The second returns whether there was a state to drop.
  void list_roots(std::vector<StateId*>& roots);
  bool drop_state();

  MaskCache& cache_;
  MaskCache::Entry& entry_;
  const Vocabulary& vocabulary_;
  const TokenRoles& roles_;
  Work& allowance_;

  std::string text_;
  std::vector<Position> positions_;     // Only the last can be unready.
  std::optional<MaskBuilder> builder_;  // It works on the last position.
  std::int64_t state_items_ = 0;        // The size of the state whose mask was last begun.
  std::int64_t waiting_since_;          // These two are times on the cache's clock.
  std::int64_t last_asked_ = 0;
};

}  // namespace plait::grammar
