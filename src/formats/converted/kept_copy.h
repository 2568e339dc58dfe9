// The converted weights of a model, kept on disk for the next start.
#pragma once
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "base/units.h"
#include "formats/converted/reader.h"

namespace plait::formats::converted {

// A model has one copy for each quantization. It is used only if the source, the release of plait
// and every weight's format are the same, so it has the bits that converting would give. A copy in
// format version 1 is out of date, because it was made from downloads that nothing had checked.
class KeptCopy {
 public:
  static constexpr std::int64_t kSpareBytes = kGiB;  // A convenience must not fill the disk.

  // Gives nothing if the model is not from the hub, or the cache is off. `weights` must outlive it.
  static std::optional<KeptCopy> of(const ModelFiles& files, const std::string& quantization,
                                    std::span<const program::Weight> weights);

  // This is for any model. `wanted` has a source that changes whenever the weights would.
  static KeptCopy in(const std::filesystem::path& cache, std::string_view name, Manifest wanted,
                     std::span<const program::Weight> weights);

  const std::filesystem::path& folder() const { return folder_; }

  // Gives null if there is no copy, or it is out of date. Throws a DamageError if it is unreadable.
  std::shared_ptr<const MappedWeights> open() const;
  // Replaces the copy, unless another process has just done so. Throws if it cannot.
  using Write = std::function<void(const std::filesystem::path& folder, Manifest& manifest)>;
  std::shared_ptr<const MappedWeights> make(const Write& write_weights) const;
  void discard() const;

 private:
  std::filesystem::path folder_;
  Manifest wanted_;
  std::span<const program::Weight> weights_;
};

}  // namespace plait::formats::converted
