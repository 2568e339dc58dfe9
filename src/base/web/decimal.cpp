#include "base/decimal.h"

#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <string>

namespace plait {
namespace {

template <class Real>
std::from_chars_result read_real(std::string_view text, Real& value,
                                 Real (*convert)(const char*, char**)) {
  // strtod() would also take leading space, a plus sign and hexadecimal.
  const std::string digits(text.substr(0, text.find_first_of("xX")));
  if (digits[0] == '+' || std::isspace(static_cast<unsigned char>(digits[0])) != 0) {
    return {text.data(), std::errc::invalid_argument};
  }
  char* end = nullptr;
  errno = 0;
  const Real read = convert(digits.c_str(), &end);
  if (end == digits.c_str()) return {text.data(), std::errc::invalid_argument};
  const char* const last = text.data() + (end - digits.c_str());
  if (errno == ERANGE && (read == 0 || std::isinf(read))) {
    return {last, std::errc::result_out_of_range};
  }
  value = read;
  return {last, std::errc()};
}

}  // namespace

std::from_chars_result from_chars_by_strtod(std::string_view text, double& value) {
  return read_real(text, value, std::strtod);
}

std::from_chars_result from_chars_by_strtod(std::string_view text, float& value) {
  return read_real(text, value, std::strtof);
}

}  // namespace plait
