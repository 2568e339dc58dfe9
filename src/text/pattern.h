// A string or a regular expression to look for in valid UTF-8.
#pragma once
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace plait::text {

// It is immutable, and copies are cheap.
class Pattern {
 public:
  struct Match {
    std::size_t begin;
    std::size_t end;
  };

  static Pattern literal(std::string text);
  static Pattern regex(std::string_view source);  // Takes Oniguruma's syntax.

  bool occurs_in(std::string_view text) const { return find(text, 0).has_value(); }

  // Returns the match after `previous`, or the first. An empty one never touches the one before it.
  std::optional<Match> next(std::string_view text, std::optional<Match> previous = {}) const;

 private:
  Pattern() = default;
  std::optional<Match> find(std::string_view text, std::size_t from) const;

  std::string source_;
  std::shared_ptr<const pcre2_real_code_8> code_;  // It is null for a literal.
};

}  // namespace plait::text
