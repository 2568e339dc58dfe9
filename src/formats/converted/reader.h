// Reads the weights of a converted model.
#pragma once
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "base/file.h"
#include "formats/checkpoint.h"
#include "formats/converted/manifest.h"

namespace plait::formats::converted {

// Offers a weight in place if it is wanted in its stored format, and converts it otherwise. Each
// weight's checksum is verified when it is first used. A wrong one gives a DamageError.
class MappedWeights final : public program::WeightSource {
 public:
  MappedWeights(Manifest manifest, const std::filesystem::path& weights_file);

  void read(const program::Weight& weight, int first_panel,
            std::span<std::byte> out) const override;
  program::MappedWeight in_place(const program::Weight& weight) const override;

  void verify_all() const;  // Verifies every weight now.

  // Dequantizes a matrix's rows, from a panel's first row to at most its last.
  void read_rows(const program::Weight& weight, int panel, std::span<float> out) const;

 private:
  class Mapping;

  const Entry& verified_entry(const program::Weight& weight) const;
  void verify(const Extent& extent, std::string_view what) const;
  void compare(const Extent& extent, std::uint64_t checksum, std::string_view what) const;
  std::shared_ptr<Mapping> mapping() const;

  Manifest manifest_;
  std::shared_ptr<const InputFile> file_;
  mutable std::map<const Entry*, std::atomic<bool>> is_verified_;  // Its keys never change.
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Mapping> mapping_;  // It takes address space, so it is made on demand.
};

// Downloads the weights if need be.
std::shared_ptr<const MappedWeights> open_weights(const ModelFiles& files);

// The vocabulary tables among `weights`, as floats, for a draft head to borrow.
Checkpoint open_tables(const ModelFiles& files, std::span<const program::Weight> weights);

}  // namespace plait::formats::converted
