// Reads the weights of a converted model.
#pragma once
#include <memory>
#include <span>

#include "base/mapped_file.h"
#include "formats/checkpoint.h"
#include "formats/converted/manifest.h"

namespace plait::formats::converted {

// Offers a weight in place if it is wanted in its stored format, and converts it otherwise. Each
// one's checksum is verified as it is taken.
class MappedWeights final : public program::WeightSource {
 public:
  MappedWeights(Manifest manifest, const std::filesystem::path& weights_file);

  void read(const program::Weight& weight, int first_panel,
            std::span<std::byte> out) const override;
  std::shared_ptr<const std::byte> in_place(const program::Weight& weight) const override;

  // Of a matrix, as floats: from a panel's first row to at most its last. Verifies nothing.
  void read_rows(const program::Weight& weight, int panel, std::span<float> out) const;

 private:
  void verify(const Extent& extent, std::string_view what) const;
  void check_sum(const Extent& extent, std::uint64_t sum, std::string_view what) const;

  Manifest manifest_;
  std::shared_ptr<const MappedFile> mapping_;
};

// Downloads the weights if need be.
std::shared_ptr<const MappedWeights> open_weights(const ModelFiles& files);

// The vocabulary tables among `weights`, as floats, for a draft head to borrow.
Checkpoint open_tables(const ModelFiles& files, std::span<const program::Weight> weights);

}  // namespace plait::formats::converted
