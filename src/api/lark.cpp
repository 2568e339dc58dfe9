#include "api/lark.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "api/lark_parser.h"
#include "base/error.h"
#include "base/memory_ledger.h"
#include "base/units.h"

namespace plait::api {
namespace {

constexpr size_t kMaxGrammarBytes = 64 * kKiB;
constexpr size_t kMaxWork = 256 * kKiB;  // It counts nodes, and the bytes of their regexes.
constexpr int kMaxNesting = 56;          // A regex's groups may nest only so deep.
constexpr int kMaxUnrolling = 16;
// A pattern may have 2,000 states, which is about what a regex of this size needs.
constexpr size_t kMaxUnrolledBytes = 3 * kKiB;

struct GrammarTooLarge {};

// Writes a grammar as a regex, with each rule inside itself at most `unrolling` times.
class RegexWriter {
  using Kind = LarkNode::Kind;
  using Regex = std::optional<std::string>;  // It is unset if nothing matches.

 public:
  RegexWriter(const LarkGrammar& grammar, int unrolling)
      : grammar_(grammar), unrolling_(unrolling) {}

  Regex write() {
    if (!grammar_.ignored.parts.empty()) {
      if (const Regex ignored = node(grammar_.ignored, true)) between_ = "(?:" + *ignored + ")*";
    }
    const Regex start = definition("start", false);
    return start ? *start + between_ : start;
  }

  bool is_exact() const { return is_exact_; }

 private:
  // `is_in_terminal` says that nothing ignored may stand between the parts.
  Regex node(const LarkNode& given, bool is_in_terminal) {
    spend(1 + given.text.size());
    switch (given.kind) {
      case Kind::regex:
        return terminal(given.text, is_in_terminal);
      case Kind::name:
        return definition(given.text, is_in_terminal);
      case Kind::sequence:
        return sequence(given.parts, is_in_terminal);
      case Kind::choice: {
        std::vector<std::span<const LarkNode>> alternatives;
        for (const LarkNode& part : given.parts) alternatives.emplace_back(&part, 1);
        return choice(alternatives, is_in_terminal);
      }
      case Kind::repetition:
        break;
    }
    const Regex once = nested([&] { return node(given.parts[0], is_in_terminal); });
    if (once) return "(?:" + *once + ")" + given.text;
    const bool may_be_none = given.text == "?" || given.text == "*" || given.text.starts_with("{0");
    return may_be_none ? Regex("") : std::nullopt;
  }

  Regex terminal(const Regex& regex, bool is_in_terminal) {
    if (is_in_terminal || !regex) return regex;
    spend(between_.size());
    return between_ + *regex;
  }

  Regex sequence(std::span<const LarkNode> parts, bool is_in_terminal) {
    std::string out;
    for (const LarkNode& part : parts) {
      const Regex next = node(part, is_in_terminal);
      if (!next) return std::nullopt;
      out += *next;
    }
    return out;
  }

  Regex choice(const std::vector<std::span<const LarkNode>>& alternatives, bool is_in_terminal) {
    std::string out;
    int count = 0;
    for (const std::span<const LarkNode> parts : alternatives) {
      const Regex next = nested([&] { return sequence(parts, is_in_terminal); });
      if (next) out += (count++ == 0 ? "" : "|") + *next;
    }
    return count == 0 ? std::nullopt : Regex(count == 1 ? out : "(?:" + out + ")");
  }

  // A rule that begins or ends with itself is a loop, which needs no unrolling.
  Regex definition(const std::string& name, bool is_in_terminal) {
    const auto found = grammar_.definitions.find(name);
    if (found == grammar_.definitions.end()) fail("The grammar does not define {:.60}.", name);
    if (uses_[name] == unrolling_) {
      is_exact_ = false;
      return std::nullopt;
    }
    std::vector<std::span<const LarkNode>> heads;
    std::vector<std::span<const LarkNode>> bases;
    std::vector<std::span<const LarkNode>> tails;
    const auto is_itself = [&](const LarkNode& part) {
      return part.kind == Kind::name && part.text == name;
    };
    for (const LarkNode& alternative : found->second.parts) {
      spend(1);
      const std::span parts(alternative.parts);
      if (!parts.empty() && is_itself(parts.front())) {
        tails.push_back(parts.subspan(1));
      } else if (!parts.empty() && is_itself(parts.back())) {
        heads.push_back(parts.first(parts.size() - 1));
      } else {
        bases.push_back(parts);
      }
    }
    const bool is_terminal =
        std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
    const bool is_joined = is_in_terminal || is_terminal;
    const auto loop = [&](const auto& alternatives) {
      const Regex once = nested([&] { return choice(alternatives, is_joined); });
      return once ? "(?:" + *once + ")*" : "";
    };
    ++uses_[name];
    Regex whole = choice(bases, is_joined);
    if (whole) whole = loop(heads) + *whole + loop(tails);
    --uses_[name];
    return is_terminal ? terminal(whole, is_in_terminal) : whole;
  }

  Regex nested(const std::function<Regex()>& write_inner) {
    if (++nesting_ > kMaxNesting) throw GrammarTooLarge();
    Regex inner = write_inner();
    --nesting_;
    return inner;
  }

  void spend(size_t work) {
    WorkingMemory::take_briefly(work);
    if ((work_ += work) > kMaxWork) throw GrammarTooLarge();
  }

  const LarkGrammar& grammar_;
  const int unrolling_;
  std::string between_;
  std::map<std::string, int> uses_;  // Counts how often each rule is being written.
  int nesting_ = 0;
  size_t work_ = 0;
  bool is_exact_ = true;
};

}  // namespace

std::string lark_to_regex(std::string_view source) {
  if (source.size() > kMaxGrammarBytes) {
    fail("The grammar has {} bytes, and may have at most {}.", source.size(), kMaxGrammarBytes);
  }
  const LarkGrammar grammar = parse_lark(source);
  std::optional<std::string> deepest;
  try {
    for (int unrolling = 1; unrolling <= kMaxUnrolling; ++unrolling) {
      RegexWriter writer(grammar, unrolling);
      std::optional<std::string> regex = writer.write();
      if (deepest && regex && regex->size() > kMaxUnrolledBytes) break;
      deepest = std::move(regex);
      if (writer.is_exact()) break;
    }
  } catch (const GrammarTooLarge&) {
    if (!deepest) fail("The grammar is too large once its rules are written out. Simplify it.");
  }
  if (!deepest) fail("The grammar matches no text.");
  return *deepest;
}

}  // namespace plait::api
