#include "base/child_process.h"

#include <array>

#include "base/descriptors.h"

namespace plait {

std::optional<std::string> ChildProcess::read_until(std::string_view last) const {
  std::string text;
  std::array<char, 4096> buffer{};
  while (!text.ends_with(last)) {
    const std::int64_t count = read_some(output_, buffer);
    if (count <= 0) return std::nullopt;
    text.append(buffer.data(), count);
  }
  return text;
}

}  // namespace plait
