#include "formats/converted/reader.h"

#include <algorithm>
#include <cstring>

#include "base/digest.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/platform.h"
#include "base/units.h"
#include "formats/raw_tensor.h"
#include "program/panel.h"
#include "program/quantize.h"

namespace plait::formats::converted {
namespace {

using program::kBlockColumns;
using program::kPanelRows;
using program::Weight;

class Table final : public StoredTensor {
 public:
  Table(std::shared_ptr<const MappedWeights> weights, Weight weight)
      : weights_(std::move(weights)),
        weight_(std::move(weight)),
        shape_{weight_.rows, weight_.columns} {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override {}

  void read(std::int64_t first_element, std::span<float> out) const override {
    const std::int64_t panel_size = std::int64_t{kPanelRows} * weight_.columns;
    PLAIT_CHECK(first_element % panel_size == 0 && std::ssize(out) <= panel_size);
    weights_->read_rows(weight_, static_cast<int>(first_element / panel_size), out);
  }

  std::vector<std::int64_t> read_integers() const override {
    fail("{} holds weights where integers are needed.", weight_.tensor.name);
  }

 private:
  std::shared_ptr<const MappedWeights> weights_;
  Weight weight_;
  std::vector<std::int64_t> shape_;
};

std::int64_t end_of(const Extent& extent) { return extent.offset + extent.bytes; }

// This was the checksum of version 1. The sums of the parts add up to that of the whole.
std::uint64_t sum_of_words(std::span<const std::byte> bytes) {
  std::uint64_t sum = 0;
  for (size_t at = 0; at + sizeof sum <= bytes.size(); at += sizeof sum) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    sum += word;
  }
  return sum;
}

}  // namespace

class MappedWeights::Mapping final : public program::WeightMapping {
 public:
  explicit Mapping(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {}

  MappedFile::Part fetch(const Extent& extent) {
    try {
      return file_.fetch(extent.offset, extent.bytes);
    } catch (const Error& error) {
      throw DamageError(error.what());
    }
  }

  bool check_unchanged() override {
    const MappedFile::State state = file_.check();
    if (state != MappedFile::State::changed) return state == MappedFile::State::unchanged;
    fail<WeightsOverwritten>(
        "{} was overwritten, truncated or lost while its weights were in use. Start plait again. "
        "To replace a model that is being served, rename the new files over the old ones.",
        file_.file().path().string());
  }

 private:
  MappedFile file_;
};

MappedWeights::MappedWeights(Manifest manifest, const std::filesystem::path& weights_file)
    : manifest_(std::move(manifest)), file_(std::make_shared<const InputFile>(weights_file)) {
  std::int64_t end = end_of(manifest_.header);
  for (const auto& [key, entry] : manifest_.weights) {
    end = std::max(end, end_of(entry.extent));
    is_verified_[&entry] = false;
  }
  if (file_->size() != end) {
    if (file_->size() >= kAlignment) check_not_lfs_pointer(*file_);
    refuse_damaged(weights_file.string(),
                   fmt::format("it has {} bytes, and should have {}", format_count(file_->size()),
                               format_count(end)));
  }
  verify(manifest_.header, "its header");
}

// This does not use the mapping, whose pages would count as memory in use.
void MappedWeights::verify(const Extent& extent, std::string_view what) const {
  std::vector<std::byte> chunk;
  Digest digest;
  std::uint64_t sum = 0;
  for (std::int64_t done = 0; done < extent.bytes; done += std::ssize(chunk)) {
    chunk.resize(std::min(extent.bytes - done, 64 * kKiB));
    file_->read_at(extent.offset + done, chunk);
    if (manifest_.version == 1) {
      sum += sum_of_words(chunk);
    } else {
      digest.add_bytes(chunk);
    }
  }
  compare(extent, manifest_.version == 1 ? sum : digest.value(), what);
}

void MappedWeights::compare(const Extent& extent, std::uint64_t checksum,
                            std::string_view what) const {
  if (checksum == extent.checksum) return;
  refuse_damaged(file_->path().string(), fmt::format("{} has the wrong checksum", what));
}

// Other threads need not wait for the one that verifies, since its failure fails the whole load.
const Entry& MappedWeights::verified_entry(const Weight& weight) const {
  const Entry& entry = manifest_.entry_for(weight);
  if (!is_verified_.at(&entry).exchange(true)) verify(entry.extent, key_of(weight));
  return entry;
}

void MappedWeights::verify_all() const {
  for (const auto& [key, entry] : manifest_.weights) {
    if (!is_verified_.at(&entry).exchange(true)) verify(entry.extent, key);
  }
}

std::shared_ptr<MappedWeights::Mapping> MappedWeights::mapping() const {
  const std::lock_guard lock(mutex_);
  if (!mapping_) mapping_ = std::make_shared<Mapping>(file_);
  return mapping_;
}

program::MappedWeight MappedWeights::in_place(const Weight& weight) const {
  if (!kCanMapFiles) return {};
  const Entry& entry = manifest_.entry_for(weight);
  // Mapping a whole file for its few vectors would waste address space when the matrices are
  // converted, and they are quickly copied.
  if (entry.format != weight.format || weight.role == Weight::Role::vector) return {};
  const std::shared_ptr<Mapping> mapped = mapping();
  const MappedFile::Part part = mapped->fetch(entry.extent);
  compare(entry.extent, manifest_.version == 1 ? sum_of_words(part.bytes) : part.xxh3,
          key_of(weight));
  return {part.bytes.data(), mapped};
}

void MappedWeights::read(const Weight& weight, int first_panel, std::span<std::byte> out) const {
  const Entry& entry = verified_entry(weight);
  const std::int64_t panel_bytes = weight.panel_bytes();
  if (entry.format == weight.format) {
    return file_->read_at(entry.extent.offset + first_panel * panel_bytes, out);
  }
  std::vector<float> rows;
  for (int panel = first_panel; !out.empty(); ++panel, out = out.subspan(panel_bytes)) {
    rows.resize(std::min(kPanelRows, weight.rows - panel * kPanelRows) *
                std::int64_t{weight.columns});
    read_rows(weight, panel, rows);
    program::quantize_panel(weight.format, rows, weight.columns, out.first(panel_bytes));
  }
}

void MappedWeights::read_rows(const Weight& weight, int panel, std::span<float> out) const {
  const Entry& entry = verified_entry(weight);
  std::vector<std::byte> stored(entry.format.panel_bytes(weight.columns));
  file_->read_at(entry.extent.offset + panel * std::ssize(stored), stored);
  std::vector<float> padded(round_up(weight.columns, kBlockColumns));
  for (int row = 0; !out.empty(); ++row, out = out.subspan(weight.columns)) {
    program::read_row(entry.format, stored.data(), row, padded);
    std::copy_n(padded.begin(), weight.columns, out.begin());
  }
}

std::shared_ptr<const MappedWeights> open_weights(const ModelFiles& files) {
  const auto path = files.first_of({kWeightsFile});
  if (!path) refuse_damaged(files.name(), fmt::format("it lacks {}", kWeightsFile));
  return std::make_shared<const MappedWeights>(read_manifest(files), *path);
}

Checkpoint open_tables(const ModelFiles& files, std::span<const Weight> weights) {
  const auto stored = open_weights(files);
  Checkpoint tables{files.name()};
  for (const Weight& weight : weights) {
    if (weight.role != Weight::Role::vocabulary) continue;
    tables.tensors[weight.tensor.name] = std::make_shared<Table>(stored, weight);
  }
  return tables;
}

}  // namespace plait::formats::converted
