// Cuts added tokens out of a text, in time linear in the text.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/automaton.h"
#include "text/pipeline.h"
#include "text/spec.h"

namespace plait::text {

class AddedTokenFinder {
 public:
  struct Entry {
    AddedToken token;  // Its text is what to look for.
    TokenId id;
  };

  explicit AddedTokenFinder(std::vector<Entry> entries = {});

  // From left to right, appends the tokens to `out` and gives the text between them to `between`.
  // Of the tokens that begin at one place, the longest counts.
  void split(std::string_view text, bool at_start, std::vector<TokenId>& out,
             const PieceSink& between) const;

  std::int64_t memory_bytes() const;

 private:
  std::vector<Entry> entries_;
  Automaton backwards_;  // Run from the text's end, it tells the longest token that begins here.
};

}  // namespace plait::text
