// Takes the rules of a context-free grammar, and writes each into a network as it is defined.
#pragma once
#include <map>
#include <span>
#include <string>
#include <vector>

#include "grammar/budget.h"
#include "grammar/characters.h"
#include "grammar/network_builder.h"

namespace plait::grammar {

struct Symbol {
  enum class Kind {
    text,
    rule,
    characters,  // One of the set.
    count,  // Reads nothing. It counts a character of a string, which may then have `max_count`.
    // These read nothing either. Network and NetworkBuilder describe them.
    guard,
    mark,
    condition,
  };

  Kind kind = Kind::text;
  NodeId rule = 0;
  int max_count = 0;
  Network::Guard guard;
  Counts times{1, 1};
  std::string text;
  CharacterSet characters;
};

using Sequence = std::vector<Symbol>;

Symbol literal(std::string text);
Symbol one_of(const CharacterSet& characters);

// Any call may throw an Error, once the grammar is too large.
class RuleSet {
 public:
  Budget& budget() { return budget_; }

  Symbol reserve();  // Gives a rule that derives nothing until it is defined.
  void define(const Symbol& rule, const std::vector<Sequence>& alternatives);
  Symbol add(const std::vector<Sequence>& alternatives);
  Symbol repeated(Symbol symbol, Counts times);

  // NetworkBuilder describes these three.
  void prune() { builder_.prune(); }
  bool derives_text(const Symbol& rule) const { return builder_.derives_text(rule.rule); }
  Network pack(const Symbol& root) const { return builder_.pack(root.rule); }

 private:
  // These add paths from `from` to `to`, and never an arc into `from` or out of `to`.
  void write_sequence(NodeId from, std::span<const Symbol> symbols, NodeId to);
  void write_symbol(NodeId from, const Symbol& symbol, NodeId to);
  void write_once(NodeId from, const Symbol& symbol, NodeId to);
  void write_text(NodeId from, std::string_view text, NodeId to);
  void write_characters(NodeId from, const CharacterSet& characters, NodeId to);
  void write_utf8(NodeId from, CharacterRange bits, int prefix, int bytes_after, NodeId to);
  NodeId continuation_bytes(int count, NodeId to);

  Budget budget_;
  NetworkBuilder builder_{budget_};
  // The texts of the rule that is being defined share their prefixes, as in a trie.
  std::map<std::pair<NodeId, char>, NodeId> prefixes_;
  std::map<std::pair<int, NodeId>, NodeId> continuations_;  // The key is a count and a target.
};

}  // namespace plait::grammar
