// The converted weights of a model from the hub, kept on disk for the next start.
#pragma once
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "base/thread_pool.h"
#include "formats/converted/reader.h"

namespace plait::formats::converted {

// A model has one copy for each quantization. It is used only if the commit, the release of plait
// and every weight's format are the same, so it has the bits that converting would give. A copy in
// format version 1 is out of date, because it was made from downloads that nothing had checked.
class KeptCopy {
 public:
  // Gives nothing if the model is not from the hub, or the cache is off. `weights` must outlive it.
  static std::optional<KeptCopy> of(const ModelFiles& files, const std::string& quantization,
                                    std::span<const program::Weight> weights);

  const std::filesystem::path& folder() const { return folder_; }

  // Gives null if there is no copy, or it is out of date. Throws a DamageError if it is unreadable.
  std::shared_ptr<const MappedWeights> open() const;
  // Replaces the copy, unless another process has just done so. Throws if it cannot.
  std::shared_ptr<const MappedWeights> make(const program::WeightSource& source,
                                            ThreadPool& pool) const;
  void discard() const;

 private:
  std::filesystem::path folder_;
  Manifest wanted_;
  std::span<const program::Weight> weights_;
};

}  // namespace plait::formats::converted
