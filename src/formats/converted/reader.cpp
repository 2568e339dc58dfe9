#include "formats/converted/reader.h"

#include <algorithm>

#include "base/error.h"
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

}  // namespace

MappedWeights::MappedWeights(Manifest manifest, const std::filesystem::path& weights_file)
    : manifest_(std::move(manifest)), mapping_(std::make_shared<const MappedFile>(weights_file)) {
  const InputFile& file = mapping_->file();
  std::int64_t end = end_of(manifest_.header);
  for (const auto& [key, entry] : manifest_.weights) end = std::max(end, end_of(entry.extent));
  if (file.size() != end) {
    if (file.size() >= kAlignment) check_not_lfs_pointer(file);
    refuse_damaged(weights_file.string(),
                   fmt::format("it has {} bytes, and should have {}", format_count(file.size()),
                               format_count(end)));
  }
  verify(manifest_.header, "its header");
}

// Not through the mapping, whose pages would count as memory in use.
void MappedWeights::verify(const Extent& extent, std::string_view what) const {
  std::vector<std::byte> part;
  std::uint64_t sum = 0;
  for (std::int64_t done = 0; done < extent.bytes; done += std::ssize(part)) {
    part.resize(std::min(extent.bytes - done, 64 * kKiB));
    mapping_->file().read_at(extent.offset + done, part);
    sum += checksum(part);
  }
  check_sum(extent, sum, what);
}

void MappedWeights::check_sum(const Extent& extent, std::uint64_t sum,
                              std::string_view what) const {
  if (sum == extent.sum) return;
  refuse_damaged(mapping_->file().path().string(), fmt::format("{} has the wrong checksum", what));
}

std::shared_ptr<const std::byte> MappedWeights::in_place(const Weight& weight) const {
  const Entry& entry = manifest_.entry_for(weight);
  if (entry.format != weight.format) return nullptr;
  const std::span<const std::byte> bytes = mapping_->fetch(entry.extent.offset, entry.extent.bytes);
  check_sum(entry.extent, checksum(bytes), key_of(weight));
  return {mapping_, bytes.data()};
}

void MappedWeights::read(const Weight& weight, int first_panel, std::span<std::byte> out) const {
  const Entry& entry = manifest_.entry_for(weight);
  const std::int64_t panel_bytes = weight.panel_bytes();
  if (first_panel == 0) verify(entry.extent, key_of(weight));
  if (entry.format == weight.format) {
    return mapping_->file().read_at(entry.extent.offset + first_panel * panel_bytes, out);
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
  const Entry& entry = manifest_.entry_for(weight);
  std::vector<std::byte> stored(entry.format.panel_bytes(weight.columns));
  mapping_->file().read_at(entry.extent.offset + panel * std::ssize(stored), stored);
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
