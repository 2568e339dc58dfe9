// SHA-1 and SHA-256, from the library that CMake's PLAIT_HASH_LIBRARY names.
#pragma once
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace plait::formats {

class Sha {
 public:
  enum class Kind { kSha1, kSha256 };

  explicit Sha(Kind kind);

  void add(std::span<const std::byte> bytes);
  std::vector<unsigned char> finish();

 private:
  std::shared_ptr<void> context_;
};

}  // namespace plait::formats
