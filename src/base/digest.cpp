#include "base/digest.h"

#define XXH_INLINE_ALL  // The header is then the whole library, and there is nothing to link.
#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "base/file.h"
#include "base/units.h"

namespace plait {

std::uint64_t xxh3(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::uint64_t xxh3(std::string_view bytes) { return xxh3(std::as_bytes(std::span(bytes))); }

WideHash xxh3_128(std::span<const std::byte> bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

std::uint64_t xxh3_of_file(const std::filesystem::path& path) {
  const InputFile file(path);
  Digest digest;
  std::vector<std::byte> chunk;
  for (std::int64_t done = 0; done < file.size(); done += std::ssize(chunk)) {
    chunk.resize(std::min(file.size() - done, 256 * kKiB));
    file.read_at(done, chunk);
    digest.add_bytes(chunk);
  }
  return digest.value();
}

struct Digest::State {
  XXH3_state_t hash;
};

Digest::Digest() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Digest::~Digest() = default;

void Digest::add_bytes(std::span<const std::byte> bytes) {
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

void Digest::add(std::string_view text) {
  add_number(text.size());
  add_bytes(std::as_bytes(std::span(text)));
}

void Digest::add_number(std::uint64_t number) { add_bytes(std::as_bytes(std::span(&number, 1))); }

std::uint64_t Digest::value() const { return XXH3_64bits_digest(&state_->hash); }

}  // namespace plait
