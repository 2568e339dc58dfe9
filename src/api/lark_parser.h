// Reads the part of Lark's syntax that OpenAI takes: no templates, and imports only from `common`.
#pragma once
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace plait::api {

struct LarkNode {
  enum class Kind { regex, name, sequence, choice, repetition };

  Kind kind;
  std::string text;  // A regex that can stand in a sequence, a name, or a regex's quantifier.
  std::vector<LarkNode> parts;
};

struct LarkGrammar {
  std::map<std::string, LarkNode> definitions;  // Each is a choice of sequences.
  LarkNode ignored{LarkNode::Kind::choice};     // What may stand between terminals.
};

LarkGrammar parse_lark(std::string_view source);  // Throws an Error that gives the line.

}  // namespace plait::api
