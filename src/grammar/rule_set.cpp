#include "grammar/rule_set.h"

#include <algorithm>

namespace plait::grammar {
namespace {

constexpr Counts kOnce{1, 1};

bool is_plain_reference(const Symbol& symbol) {
  return symbol.kind == Symbol::Kind::rule && symbol.times == kOnce;
}

}  // namespace

Symbol literal(std::string text) { return {.text = std::move(text)}; }

Symbol one_of(const CharacterSet& characters) {
  return {.kind = Symbol::Kind::characters, .characters = characters};
}

Symbol RuleSet::reserve() { return {.kind = Symbol::Kind::rule, .rule = builder_.add_node()}; }

Symbol RuleSet::add(const std::vector<Sequence>& alternatives) {
  Symbol rule = reserve();
  define(rule, alternatives);
  return rule;
}

Symbol RuleSet::repeated(Symbol symbol, Counts times) {
  if (symbol.times != kOnce) symbol = add({{symbol}});
  symbol.times = times;
  return symbol;
}

// Direct left recursion becomes a loop: E ::= E a E | p E | E s | b derives p* b (s | a p* b)*.
// That also takes the ambiguity out of the usual grammars of expressions.
void RuleSet::define(const Symbol& rule, const std::vector<Sequence>& alternatives) {
  const auto is_itself = [&](const Symbol& symbol) {
    return is_plain_reference(symbol) && symbol.rule == rule.rule;
  };
  const auto starts_with_itself = [&](const Sequence& sequence) {
    return !sequence.empty() && is_itself(sequence[0]);
  };
  NodeId end = Network::kReturnNode;
  if (std::ranges::any_of(alternatives, starts_with_itself)) {
    end = builder_.add_node();
    builder_.add_jump(end, Network::kReturnNode);
  }
  for (const Sequence& sequence : alternatives) {
    const bool is_left = starts_with_itself(sequence);
    const auto rest = std::span(sequence).subspan(is_left ? 1 : 0);
    const bool is_right = !rest.empty() && is_itself(rest.back());
    write_sequence(is_left ? end : rule.rule, rest.first(rest.size() - (is_right ? 1 : 0)),
                   is_right ? rule.rule : end);
  }
  prefixes_.clear();
}

void RuleSet::write_sequence(NodeId from, std::span<const Symbol> symbols, NodeId to) {
  if (to == Network::kReturnNode && !symbols.empty() && is_plain_reference(symbols.back())) {
    to = symbols.back().rule;
    symbols = symbols.first(symbols.size() - 1);
  }
  if (symbols.empty()) return builder_.add_jump(from, to);
  for (const Symbol& symbol : symbols) {
    const NodeId next = &symbol == &symbols.back() ? to : builder_.add_node();
    write_symbol(std::exchange(from, next), symbol, next);
  }
}

void RuleSet::write_symbol(NodeId from, const Symbol& symbol, NodeId to) {
  const auto [min, max] = symbol.times;
  if (min == 0) builder_.add_jump(from, to);
  if (max == 0) return;
  if (max == 1) return write_once(from, symbol, to);

  const NodeId body = builder_.add_node();
  if (min <= 1 && max == kUnbounded) {
    const NodeId after = builder_.add_node();
    builder_.add_jump(from, body);
    write_once(body, symbol, after);
    builder_.add_jump(after, body);
    builder_.add_jump(after, to);
  } else {
    write_once(body, symbol, Network::kReturnNode);
    builder_.add_call(from, builder_.add_repeat(body, {std::max(min, 1), max}), to);
  }
}

void RuleSet::write_once(NodeId from, const Symbol& symbol, NodeId to) {
  switch (symbol.kind) {
    case Symbol::Kind::text:
      return write_text(from, symbol.text, to);
    case Symbol::Kind::rule:
      return builder_.add_call(from, symbol.rule, to);
    case Symbol::Kind::characters:
      return write_characters(from, symbol.characters, to);
    case Symbol::Kind::count:
      return builder_.add_count(from, symbol.max_count, to);
    case Symbol::Kind::guard:
      return builder_.add_guard(from, symbol.guard, to);
    case Symbol::Kind::mark:
      return builder_.add_mark(from, to);
    case Symbol::Kind::condition:
      return builder_.add_condition(from, symbol.rule, to);
  }
}

void RuleSet::write_text(NodeId from, std::string_view text, NodeId to) {
  if (text.empty()) return builder_.add_jump(from, to);
  // Few texts have more in common, and a long one would fill the map.
  constexpr size_t kMaxSharedBytes = 16;
  for (size_t at = 0; at < text.size(); ++at) {
    const int byte = static_cast<unsigned char>(text[at]);
    if (at + 1 == text.size()) return builder_.add_edge(from, byte, byte, to);
    NodeId unshared = 0;
    NodeId& next = at < kMaxSharedBytes ? prefixes_[{from, text[at]}] : unshared;
    if (next == 0) {
      next = builder_.add_node();
      builder_.add_edge(from, byte, byte, next);
    }
    from = next;
  }
}

void RuleSet::write_characters(NodeId from, const CharacterSet& characters, NodeId to) {
  struct Encoding {
    CharacterRange characters;
    int prefix;
    int bytes_after;
  };
  constexpr std::array<Encoding, 4> kEncodings = {{{{0, 0x7F}, 0, 0},
                                                   {{0x80, 0x7FF}, 0xC0, 1},
                                                   {{0x800, 0xFFFF}, 0xE0, 2},
                                                   {{0x10000, kLastCharacter}, 0xF0, 3}}};
  for (const CharacterRange& range : characters.ranges()) {
    for (const Encoding& encoding : kEncodings) {
      const CharacterRange part{std::max(range.first, encoding.characters.first),
                                std::min(range.last, encoding.characters.last)};
      if (part.first > part.last) continue;
      write_utf8(from, part, encoding.prefix, encoding.bytes_after, to);
    }
  }
}

// Splits a range of code bits by its next byte. Only the two ends need nodes of their own, since
// any continuation bytes may follow the bytes between them.
void RuleSet::write_utf8(NodeId from, CharacterRange bits, int prefix, int bytes_after, NodeId to) {
  const int shift = 6 * bytes_after;
  const char32_t all_low = (char32_t{1} << shift) - 1;
  const CharacterRange low{bits.first & all_low, bits.last & all_low};
  int first = prefix | static_cast<int>(bits.first >> shift);
  int last = prefix | static_cast<int>(bits.last >> shift);
  const auto write_end = [&](int byte, CharacterRange rest) {
    const NodeId next = builder_.add_node();
    builder_.add_edge(from, byte, byte, next);
    write_utf8(next, rest, 0x80, bytes_after - 1, to);
  };
  if (first == last && (low.first != 0 || low.last != all_low)) return write_end(first, low);
  if (low.first != 0) write_end(first++, {low.first, all_low});
  if (low.last != all_low) write_end(last--, {0, low.last});
  if (first <= last) builder_.add_edge(from, first, last, continuation_bytes(bytes_after, to));
}

NodeId RuleSet::continuation_bytes(int count, NodeId to) {
  if (count == 0) return to;
  NodeId& node = continuations_[{count, to}];
  if (node == 0) {
    node = builder_.add_node();
    builder_.add_edge(node, 0x80, 0xBF, continuation_bytes(count - 1, to));
  }
  return node;
}

}  // namespace plait::grammar
