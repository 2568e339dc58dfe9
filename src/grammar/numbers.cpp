#include "grammar/numbers.h"

#include <algorithm>

#include "grammar/regex.h"

namespace plait::grammar {
namespace {

int sign_of(int difference) { return (difference > 0) - (difference < 0); }

bool is_zero(const NumberLimit& limit) {
  return limit.decimal.find_first_of("123456789") == std::string::npos;
}

// Compares a number with a limit, a digit at a time. It may take any text that is not a number.
class Comparison {
 public:
  explicit Comparison(const NumberLimit& limit)
      : is_negative_(limit.decimal.starts_with('-') && !is_zero(limit)) {
    const std::string digits = limit.decimal.substr(limit.decimal.starts_with('-') ? 1 : 0);
    whole_ = digits.substr(0, digits.find('.'));
    fraction_ = digits.substr(std::min(whole_.size() + 1, digits.size()));
    fraction_.erase(fraction_.find_last_not_of('0') + 1);
  }

  // `side` is 1 for the numbers above the limit, and -1 for those below.
  Automaton numbers(int side, bool is_exclusive, Budget& budget) const {
    return Automaton::explore(Progress(), budget, [&](const Progress& now, auto add_edge) {
      for (const char character : std::string_view("+-.0123456789Ee")) {
        add_edge(character, character, after(now, character));
      }
      const int order = now.is_negative == is_negative_ ? magnitude_order(now) : 1;
      return side * (now.is_negative ? -order : order) >= (is_exclusive ? 1 : 0);
    });
  }

 private:
  enum class Part { whole, fraction, exponent };
  struct Progress {
    bool is_negative = false;
    Part part = Part::whole;
    size_t digits = 0;  // It counts the digits of this part, as far as they matter.
    int order = 0;      // The first digit that differs decides it.

    auto operator<=>(const Progress&) const = default;
  };

  // Compares the magnitudes as if the number ended here.
  int magnitude_order(const Progress& now) const {
    if (now.part == Part::whole && now.digits != whole_.size()) {
      return now.digits < whole_.size() ? -1 : 1;
    }
    if (now.order != 0 || now.part == Part::exponent) return now.order;
    return (now.part == Part::whole ? 0 : now.digits) < fraction_.size() ? -1 : 0;
  }

  Progress after(Progress now, char character) const {
    if (now.part == Part::exponent || character == '+') return now;
    if (character == '-') return {.is_negative = true};
    if (character == 'e' || character == 'E') {
      return {now.is_negative, Part::exponent, 0, magnitude_order(now)};
    }
    if (character == '.') {
      const bool is_as_long = now.digits == whole_.size();
      return {now.is_negative, Part::fraction, 0, is_as_long ? now.order : magnitude_order(now)};
    }
    const std::string& limit = now.part == Part::whole ? whole_ : fraction_;
    if (now.order == 0) {
      now.order = sign_of(character - (now.digits < limit.size() ? limit[now.digits] : '0'));
    }
    now.digits = std::min(now.digits + 1, limit.size() + 1);
    if (now.part == Part::fraction && now.order != 0) now.digits = 0;
    return now;
  }

  bool is_negative_;
  std::string whole_;
  std::string fraction_;
};

Automaton multiples_of(Divisor divisor, Budget& budget) {
  // A state is the remainder of the digits so far, and how many follow the point, or -1 before it.
  using Key = std::pair<int, int>;
  return Automaton::explore(Key{0, -1}, budget, [&](const Key& key, auto add_edge) {
    const auto [remainder, decimals] = key;
    add_edge('-', '-', key);
    if (divisor.decimals > 0) add_edge('.', '.', Key{remainder, 0});
    if (decimals == divisor.decimals) add_edge('0', '0', key);
    for (int digit = 0; digit < 10 && decimals < divisor.decimals; ++digit) {
      add_edge('0' + digit, '0' + digit,
               Key{(10 * remainder + digit) % divisor.digits, decimals < 0 ? -1 : decimals + 1});
    }
    int scaled = remainder;
    for (int place = std::max(decimals, 0); place < divisor.decimals; ++place) {
      scaled = 10 * scaled % divisor.digits;
    }
    return scaled == 0;
  });
}

}  // namespace

Automaton number_automaton(const NumberKind& kind, Budget& budget) {
  std::string syntax = "-?(0|[1-9][0-9]{0,19})";
  if (!kind.is_whole) syntax += "(\\.[0-9]{1,20})?";
  // With more digits, a double might round the fraction away.
  if (kind.is_fractional) syntax = "-?(0|[1-9][0-9]{0,6})\\.[0-9]{0,7}[1-9]";
  // An exponent cannot change a sign, but it would upset any other comparison.
  if (!kind.is_whole && !kind.is_fractional && kind.divisors.empty() &&
      std::ranges::all_of(kind.lower_limits, is_zero) &&
      std::ranges::all_of(kind.upper_limits, is_zero)) {
    syntax += "([eE][-+]?[0-9]{1,2})?";
  }
  Automaton numbers = regex_automaton(syntax, Match::whole, budget);
  if (!kind.lower_limits.empty() || !kind.upper_limits.empty()) {
    numbers = numbers.subtract(regex_automaton("-[0.]+([eE].*)?", Match::whole, budget), budget);
  }
  for (const int side : {1, -1}) {
    for (const NumberLimit& limit : side == 1 ? kind.lower_limits : kind.upper_limits) {
      numbers =
          numbers.intersect(Comparison(limit).numbers(side, limit.is_exclusive, budget), budget);
    }
  }
  for (const Divisor divisor : kind.divisors) {
    numbers = numbers.intersect(multiples_of(divisor, budget), budget);
  }
  return numbers;
}

}  // namespace plait::grammar
