// uniqueItems, which no context-free grammar can enforce. The grammar only marks such arrays. This
// follows their text, and takes out of a mask the tokens after which an item could only repeat.
// The keys of an object count as items where minProperties needs them to differ.
#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/parser.h"
#include "grammar/vocabulary.h"

namespace plait::grammar {

class UniqueItems {
 public:
  bool is_in_array() const { return !arrays_.empty(); }

  // `state` is the parser's after the byte. Returns false if the byte ends a repeated item.
  bool read(char byte, const Parser& parser, StateId state);

  // Whether a text may go on with `token`, which the grammar allows in `state`.
  bool allows(std::string_view token, Parser& parser, StateId state, Work& work_left) const;
  void filter(std::span<std::uint32_t> mask, const Vocabulary& vocabulary, Parser& parser,
              StateId state, Work& work_left) const;

 private:
  // Items are kept in a canonical form: no whitespace, no escapes, one spelling for each number.
  // The keys of an object keep their order.
  struct Array {
    bool read(char byte);
    void read_in_string(char byte);
    bool may_repeat() const;  // Whether the item so far is how an earlier one begins.

    std::string earlier;  // Each has a separator on both sides.
    std::string item;     // It begins with a separator.
    std::string unread;   // An escape or a number that is under way.
    int depth = 0;        // Of the item's own brackets. It is -1 once the array has ended.
    bool is_in_string = false;
    bool is_in_value = false;  // It is past the key of a member.
  };

  bool can_avoid_repeating(Parser& parser, StateId state, int& steps_left, Work& work_left) const;

  std::vector<Array> arrays_;  // The outermost is first.
};

}  // namespace plait::grammar
