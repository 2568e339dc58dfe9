#include "formats/saved_logits.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/units.h"

namespace plait::formats {

SavedLogits::SavedLogits(const std::filesystem::path& path) : file_(path) {
  struct Header {
    std::array<char, 8> magic;
    std::int32_t window_tokens;
    std::int32_t vocabulary;
    std::int32_t windows;
  } header{};
  if (file_.size() >= std::int64_t{sizeof header}) {
    file_.read_at(0, std::as_writable_bytes(std::span(&header, 1)));
  }
  constexpr int kMaxInHeader = 1 << 20;
  if (std::string_view(header.magic.data(), header.magic.size()) != "_logits_" ||
      header.window_tokens < 4 || header.window_tokens > kMaxInHeader || header.vocabulary < 1 ||
      header.vocabulary > kMaxInHeader || header.windows < 1 || header.windows > kMaxInHeader) {
    fail("{} is not a file that `llama-perplexity --kl-divergence-base` wrote.", path.string());
  }
  window_tokens_ = header.window_tokens;
  vocabulary_ = header.vocabulary;
  const std::int64_t count = std::int64_t{header.windows} * window_tokens_;
  first_row_at_ = sizeof header + count * sizeof(TokenId);
  const std::int64_t bytes = first_row_at_ + row_bytes() * header.windows * rows();
  if (file_.size() < bytes) {
    fail("{} is truncated: it has {} bytes, and its {} windows need {}. Write it again.",
         path.string(), format_count(file_.size()), header.windows, format_count(bytes));
  }
  tokens_.resize(count);
  file_.read_at(sizeof header, std::as_writable_bytes(std::span(tokens_)));
}

// A row is a step and a lowest value, as floats, and then each token's 16-bit count of steps.
std::vector<float> SavedLogits::logprobs(int window, int row) const {
  std::vector<std::uint16_t> stored(row_bytes() / 2);
  file_.read_at(first_row_at_ + (std::int64_t{window} * rows() + row) * row_bytes(),
                std::as_writable_bytes(std::span(stored)));
  std::array<float, 2> factors{};
  std::memcpy(factors.data(), stored.data(), sizeof factors);
  const auto [step, lowest] = factors;
  if (!std::isfinite(step * 65535 + lowest)) {
    fail("{} is damaged, in window {}. Write it again.", file_.path().string(), window + 1);
  }
  std::vector<float> values(vocabulary_);
  for (int id = 0; id < vocabulary_; ++id)
    values[id] = lowest + step * static_cast<float>(stored[4 + id]);
  return values;
}

}  // namespace plait::formats
