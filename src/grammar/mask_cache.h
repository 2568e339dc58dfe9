// The parser states and masks of all grammars, within one limit of memory. What it holds or drops
// changes only how long a mask takes.
#pragma once
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "grammar/mask_builder.h"
#include "grammar/parser.h"

namespace plait::grammar {

class Grammar;
class Matcher;

// It and its matchers are for one thread at a time. It must outlive them.
class MaskCache {
 public:
  explicit MaskCache(std::int64_t max_bytes) : max_bytes_(max_bytes) {}
  MaskCache(const MaskCache&) = delete;
  MaskCache& operator=(const MaskCache&) = delete;

  static std::int64_t max_bytes_for(int vocabulary);
  // What the memory plan sets aside for a cache of that size and that many running samples.
  static std::int64_t planned_bytes(int vocabulary, int samples);

  // Call it between steps. If the states that matchers stand in are too large together, some
  // matchers lose theirs, and will parse their text again.
  void trim();
  std::int64_t memory_bytes() const { return bytes_; }

 private:
  friend class Lookahead;
  friend class Matcher;

  struct Entry {
    Parser parser;
    std::unordered_map<StateId, std::shared_ptr<const TokenSet>> masks;
    std::vector<Matcher*> matchers;
    std::int64_t mask_bytes = 0;
    std::int64_t bytes = 0;  // Its part of bytes_.
    std::int64_t last_use = 0;
  };

  Entry& join(const Grammar& grammar, Matcher& matcher);
  void leave(Entry& entry, Matcher& matcher);
  // Counts what the entry has grown by, and makes room. That may change every matcher's state ids.
  void note_use(Entry& entry);
  void recount(Entry& entry);
  void make_room();
  void collect_garbage(Entry& entry);

  std::int64_t max_bytes_;
  std::int64_t bytes_ = 0;
  std::int64_t live_bytes_ = 0;  // What the last collection left, if that was too much, or else 0.
  std::int64_t clock_ = 0;
  std::int64_t last_trim_ = 0;
  EarleyClosure closure_;
  std::unordered_map<std::uint64_t, Entry> entries_;  // The key is a grammar's serial number.
};

}  // namespace plait::grammar
