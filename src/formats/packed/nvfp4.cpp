#include "formats/packed/nvfp4.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/float8.h"
#include "formats/gguf/types.h"
#include "formats/raw_tensor.h"
#include "program/panel.h"

namespace plait::formats::packed {
namespace {

class Nvfp4Matrix final : public StoredTensor {
 public:
  Nvfp4Matrix(std::string name, Nvfp4Parts parts)
      : name_(std::move(name)),
        parts_(std::move(parts)),
        groups_(static_cast<int>(parts_.scales->shape()[1])),
        shape_{parts_.scales->shape()[0], std::int64_t{groups_} * kNvfp4Group},
        format_(nvfp4_format(groups_ * kNvfp4Group)) {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  bool is_output_major() const override { return true; }
  std::optional<program::WeightFormat> own_format() const override { return format_; }
  std::vector<std::int64_t> read_integers() const override { fail("Weights are not integers."); }

  void check_readable() const override {
    parts_.quants->read_raw("U8", 0, {});
    parts_.scales->read_raw("F8_E4M3", 0, {});
    parts_.global_scale->check_readable();
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    PLAIT_CHECK(first_element % kNvfp4Group == 0 && out.size() % kNvfp4Group == 0);
    const float scale = level_scale();
    const auto count = static_cast<std::int64_t>(out.size() / kNvfp4Group);
    float* next = out.data();
    for_each_group(first_element / kNvfp4Group, count, [&](const Group& group) {
      const float step = scale * to_float(E4M3{group.scale});
      for (const std::uint8_t quant : group.quants) {
        *next++ = step * static_cast<float>(format_.codebook[quant]);
      }
    });
  }

  void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const override {
    const float scale = level_scale();
    int row = 0;
    int index = 0;
    program::BlockQuants quants{};
    std::array<program::SubScales, 2> sub_scales{};
    for_each_group(first_row * groups_, std::int64_t{rows} * groups_, [&](const Group& group) {
      std::ranges::copy(group.quants, &quants[size_t{kNvfp4Group} * (index % 2)]);
      sub_scales[index % 2].scale = group.scale;
      if (++index % 2 != 0 && index < groups_) return;
      program::write_quants(format_, panel.data(), row, (index - 1) / 2, quants);
      program::write_sub_scales(format_, panel.data(), row, (index - 1) / 2, sub_scales);
      quants = {};
      if (index < groups_) return;
      program::write_super_block_scale(format_, panel.data(), row++, 0, scale);
      index = 0;
    });
  }

 private:
  struct Group {
    std::array<std::uint8_t, kNvfp4Group> quants;
    std::uint8_t scale;  // It has no sign.
  };

  // The codebook's levels are twice the 4-bit floats.
  float level_scale() const {
    float global = 0;
    parts_.global_scale->read(0, std::span(&global, 1));
    const float scale = parts_.divides ? 0.5F / global : 0.5F * global;
    if (!std::isfinite(scale))
      fail("{} has a global scale of {}. Quantize it again.", name_, global);
    return scale;
  }

  template <class Use>
  void for_each_group(std::int64_t first, std::int64_t count, Use use) const {
    constexpr int kGroupBytes = kNvfp4Group / 2;
    std::vector<std::uint8_t> bytes(count * kGroupBytes);
    std::vector<std::uint8_t> scales(count);
    parts_.quants->read_raw("U8", first * kGroupBytes, std::as_writable_bytes(std::span(bytes)));
    parts_.scales->read_raw("F8_E4M3", first, std::as_writable_bytes(std::span(scales)));
    const std::uint8_t* next = bytes.data();
    for (const std::uint8_t scale : scales) {
      Group group{.scale = static_cast<std::uint8_t>(scale & 0x7F)};
      if (group.scale == 0x7F) fail("{} has a scale that is NaN. Quantize it again.", name_);
      const int signs = scale == group.scale ? 0 : 0x88;  // A scale's sign moves to its weights.
      for (int at = 0; at < kNvfp4Group; at += 2) {
        const int pair = *next++ ^ signs;
        group.quants[at] = pair & 15;
        group.quants[at + 1] = pair >> 4;
      }
      use(group);
    }
  }

  std::string name_;
  Nvfp4Parts parts_;
  int groups_;
  std::vector<std::int64_t> shape_;
  program::WeightFormat format_;
};

}  // namespace

program::WeightFormat nvfp4_format(int columns) {
  return gguf::find_type(gguf::kNvfp4Id)->format(round_up(columns, program::kBlockColumns));
}

std::shared_ptr<const StoredTensor> make_nvfp4_matrix(std::string name, Nvfp4Parts parts) {
  constexpr std::int64_t kMaxGroups = 1 << 14;
  const std::vector<std::int64_t>& scales = parts.scales->shape();
  if (scales.size() != 2 || scales[1] < 1 || scales[1] > kMaxGroups ||
      parts.quants->shape() != std::vector{scales[0], scales[1] * kNvfp4Group / 2} ||
      element_count(parts.global_scale->shape()) != 1) {
    fail("{} lacks one scale for every {} weights, or one global scale. Download it again.", name,
         kNvfp4Group);
  }
  return std::make_shared<Nvfp4Matrix>(std::move(name), std::move(parts));
}

}  // namespace plait::formats::packed
