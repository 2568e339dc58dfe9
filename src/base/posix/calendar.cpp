#include "base/calendar.h"

#include <array>
#include <ctime>

namespace plait {

std::string format_local_time(std::chrono::system_clock::time_point time,
                              const std::string& format) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  ::localtime_r(&seconds, &parts);
  std::array<char, 4096> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format.c_str(), &parts)};
}

}  // namespace plait
