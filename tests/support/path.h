// Lets tests pass a path where a string is wanted. The standard's path allows that only on POSIX.
#pragma once
#include <filesystem>
#include <string>
#include <type_traits>
#include <utility>

namespace plait::test {

struct PathAndString : std::filesystem::path {
  using std::filesystem::path::path;
  PathAndString() = default;
  PathAndString(std::filesystem::path plain) : std::filesystem::path(std::move(plain)) {}

  operator std::string() const { return string(); }
  template <class Part>
  PathAndString operator/(const Part& part) const {
    return std::filesystem::path(*this) /= part;
  }
};

using Path = std::conditional_t<std::is_convertible_v<std::filesystem::path, std::string>,
                                std::filesystem::path, PathAndString>;

}  // namespace plait::test
