#include "base/variables.h"

#include <algorithm>
#include <cctype>

#include "base/process.h"

namespace plait {

std::string home_from(const std::string& variable) {
  const std::string home = environment_variable(variable).value_or("");
  return home.empty() ? "." : home;
}

std::string expand_variables(std::string text, std::string_view signs) {
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (size_t at = text.find_first_of(signs); at != text.npos; at = text.find_first_of(signs, at)) {
    const char closer = text[at] == '%' ? '%' : text[at + 1] == '{' ? '}' : '\0';
    const auto sign = text.begin() + static_cast<std::ptrdiff_t>(at);
    const auto first = sign + (closer == '}' ? 2 : 1);
    const auto last = closer ? std::find(first, text.end(), closer)
                             : std::find_if_not(first, text.end(), is_in_name);
    const auto value = environment_variable(std::string(first, last));
    if (!value || (closer && last == text.end())) {
      ++at;
      continue;
    }
    text.replace(sign, last + (closer ? 1 : 0), *value);
    at += value->size();
  }
  return text;
}

}  // namespace plait
