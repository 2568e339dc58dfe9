// XXH3 (64 bits, seed 0), from xxHash. It finds damage and mix-ups, but is no defence against
// forgery. Its values are the same on every platform and in every release, so they may be stored.
#pragma once
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace plait {

std::uint64_t xxh3(std::span<const std::byte> bytes);
std::uint64_t xxh3(std::string_view bytes);
std::uint64_t xxh3_of_file(const std::filesystem::path& path);

// XXH3 at 128 bits, for names that must not collide by chance, however many there are.
using WideHash = std::array<std::uint64_t, 2>;
WideHash xxh3_128(std::span<const std::byte> bytes);

// The hash of data that arrives in parts.
class Digest {
 public:
  Digest();
  ~Digest();
  Digest(const Digest&) = delete;
  Digest& operator=(const Digest&) = delete;

  // The result is xxh3() of all the bytes, however they were divided.
  void add_bytes(std::span<const std::byte> bytes);

  // These two add separate values: "ab" and "c" give another hash than "a" and "bc".
  void add(std::string_view text);
  void add(std::integral auto... numbers) {
    (add_number(static_cast<std::uint64_t>(numbers)), ...);
  }

  std::uint64_t value() const;

 private:
  struct State;

  void add_number(std::uint64_t number);

  std::unique_ptr<State> state_;
};

}  // namespace plait
