// A string or a regular expression to look for in valid UTF-8.
#pragma once
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace plait::text {

// Immutable. Copies are cheap.
class Pattern {
 public:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  static Pattern literal(std::string text);
  static Pattern regex(std::string_view source);  // In Oniguruma's syntax, as tokenizer.json is.

  bool occurs_in(std::string_view text) const { return find(text, 0).has_value(); }

  // The match after `previous`, or the first. An empty match never touches the one before it.
  std::optional<Match> next(std::string_view text, std::optional<Match> previous = {}) const;

 private:
  Pattern() = default;
  std::optional<Match> find(std::string_view text, std::size_t from) const;

  std::string source_;
  std::shared_ptr<const pcre2_real_code_8> code_;  // Null for a literal.
};

}  // namespace plait::text
