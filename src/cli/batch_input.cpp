#include "cli/batch_input.h"

#include <fmt/core.h>

#include <utility>

#include "base/strings.h"

namespace plait::cli {
namespace {

// FNV-1a. Unlike std::hash, it is the same in the build that resumes the job.
std::uint64_t stable_hash(std::string_view text, std::uint64_t hash = 0xCBF29CE484222325) {
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace

BatchInput::BatchInput(std::string path, std::string_view settings)
    : path_(std::move(path)),
      id_prefix_(fmt::format("{}{:08x}", kBatchIdPrefix, stable_hash(settings) & 0xFFFFFFFF)),
      lines_(path_, kMaxBatchLineBytes) {
  peek();  // A folder opens, and fails only when it is read.
}

std::int64_t BatchInput::count_lines() const {
  if (!std::filesystem::is_regular_file(path_)) return 0;
  std::int64_t count = 0;
  for (LineReader lines(path_, kMaxBatchLineBytes); lines.next();) ++count;
  return count;
}

const BatchLine* BatchInput::peek() {
  if (next_) return &*next_;
  std::optional<Line> line = lines_.next();
  if (!line) return nullptr;
  const std::uint64_t hash = stable_hash(std::to_string(taken_), stable_hash(trim(line->text)));
  next_ = BatchLine{std::move(*line), fmt::format("{}{:016x}", id_prefix_, hash)};
  return &*next_;
}

BatchLine BatchInput::take() {
  ++taken_;
  return *std::exchange(next_, std::nullopt);
}

}  // namespace plait::cli
