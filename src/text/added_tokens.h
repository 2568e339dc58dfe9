// Cuts added tokens out of a text in linear time. Matching is leftmost-longest, as in `tokenizers`,
// and uses an Aho-Corasick automaton of the reversed tokens.
#pragma once
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/automaton.h"
#include "text/pipeline.h"
#include "text/spec.h"

namespace plait::text {

// Says whether a match, which is a view into the text, may become the token. An empty one allows
// all.
using TokenFilter = std::function<bool(TokenId id, std::string_view match)>;

class AddedTokenFinder {
 public:
  struct Entry {
    AddedToken token;  // Its text is what to look for.
    TokenId id;
  };

  explicit AddedTokenFinder(std::vector<Entry> entries = {});

  // From left to right, appends the tokens to `out` and gives the text between them to `between`.
  // Of the tokens that begin at one place, the longest that the filter allows counts.
  void split(std::string_view text, bool at_start, std::vector<TokenId>& out,
             const SegmentSink& between, const TokenFilter& filter = {}) const;

  // Visits every match, even those that overlap.
  void for_each_match(std::string_view text,
                      const std::function<void(TokenId, std::string_view)>& visit) const;

  const std::vector<Entry>& entries() const { return entries_; }
  std::int64_t memory_bytes() const;

 private:
  std::vector<Entry> entries_;
  Automaton backwards_;  // Run from the text's end, it tells the longest token that begins here.
  std::vector<std::int32_t> shorter_;  // Gives the entry that is each one's longest proper prefix.
};

}  // namespace plait::text
