#include "image/resize.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/types.h"

namespace plait::image {
namespace {

// Both passes sum whole lines, a block of pixels at a time, which compilers vectorize well.
constexpr int kBlockPixels = 16;
constexpr int kBlockBytes = kBlockPixels * kChannels;
constexpr int kVectorBytes = 16;  // Few enough that their sums stay in registers.

struct Pass {
  Weights weights;
  Rounding rounding;
  Color padding;
};

// `Weight` is as narrow as the rounding allows, since that multiplies faster.
template <class Weight>
void sum_lines_as(const Pass& pass, int index, const std::uint8_t* const* lines, size_t bytes,
                  std::uint8_t* __restrict out) {
  const Weights::Output output = pass.weights.outputs[index];
  const std::int32_t* weights =
      &pass.weights.values[static_cast<size_t>(index) * pass.weights.taps];
  const int precision = pass.weights.precision;
  std::int32_t start[kBlockBytes];
  for (std::int32_t& sum : start) sum = 1 << (precision - 1);
  if (output.padding != 0) {
    for (int lane = 0; lane < kBlockBytes; ++lane) {
      start[lane] += output.padding * pass.padding[lane % kChannels];
    }
  }
  for (size_t offset = 0; offset < bytes; offset += kBlockBytes) {
    std::int32_t sums[kBlockBytes];
    for (int part = 0; part < kBlockBytes; part += kVectorBytes) {
      std::int32_t few[kVectorBytes];
      for (int lane = 0; lane < kVectorBytes; ++lane) few[lane] = start[part + lane];
      for (int tap = 0; tap < output.count; ++tap) {
        const auto weight = static_cast<Weight>(weights[tap]);
        const std::uint8_t* line = lines[tap] + offset + part;
        for (int lane = 0; lane < kVectorBytes; ++lane)
          few[lane] += weight * static_cast<std::int16_t>(line[lane]);
      }
      for (int lane = 0; lane < kVectorBytes; ++lane) sums[part + lane] = few[lane];
    }
    for (int lane = 0; lane < kBlockBytes; ++lane) {
      const auto level = static_cast<std::int16_t>(sums[lane] >> precision);
      out[offset + lane] = static_cast<std::uint8_t>(std::clamp<std::int16_t>(level, 0, 255));
    }
  }
}

// Writes `bytes`, a multiple of the block, of one output from the lines that it reads.
void sum_lines(const Pass& pass, int index, const std::uint8_t* const* lines, size_t bytes,
               std::uint8_t* out) {
  if (pass.rounding == Rounding::kPillow) {
    sum_lines_as<std::int32_t>(pass, index, lines, bytes, out);
  } else {
    sum_lines_as<std::int16_t>(pass, index, lines, bytes, out);
  }
}

// Copies pixels between strides. All but the last move as four bytes, so the byte after each must
// be one that is written later.
void copy_pixels(const std::uint8_t* from, size_t from_step, std::uint8_t* to, size_t to_step,
                 int count) {
  for (; count > 1; --count, from += from_step, to += to_step) std::memcpy(to, from, 4);
  std::memcpy(to, from, kChannels);
}

// Changes the length of rows. It transposes a block of them, so that each column is a line.
class HorizontalPass final : public RowSink {
 public:
  static constexpr size_t kColumnBytes = kBlockBytes + 16;  // Room for copy_pixels()'s extra byte.

  HorizontalPass(Pass pass, int rows, RowSink& next)
      : pass_(std::move(pass)),
        rows_left_(rows),
        next_(next),
        in_(pass_.weights.inputs * kColumnBytes),
        out_(pass_.weights.outputs.size() * kColumnBytes),
        row_(pass_.weights.outputs.size() * kChannels),
        columns_(pass_.weights.inputs) {
    for (size_t x = 0; x < columns_.size(); ++x) columns_[x] = &in_[x * kColumnBytes];
  }

  void push(const std::uint8_t* rgb) override {
    copy_pixels(rgb, kChannels, &in_[held_++ * kChannels], kColumnBytes, pass_.weights.inputs);
    if (--rows_left_ > 0 && held_ < kBlockPixels) return;
    const int width = static_cast<int>(pass_.weights.outputs.size());
    for (int x = 0; x < width; ++x) {
      sum_lines(pass_, x, columns_.data() + pass_.weights.outputs[x].first, kBlockBytes,
                &out_[x * kColumnBytes]);
    }
    for (size_t y = 0; y < held_; ++y) {
      copy_pixels(&out_[y * kChannels], kColumnBytes, row_.data(), kChannels, width);
      next_.push(row_.data());
    }
    held_ = 0;
  }

 private:
  Pass pass_;
  int rows_left_;
  RowSink& next_;
  std::vector<std::uint8_t> in_;
  std::vector<std::uint8_t> out_;
  std::vector<std::uint8_t> row_;
  std::vector<const std::uint8_t*> columns_;
  size_t held_ = 0;
};

// Changes the number of rows. It keeps the latest in a ring.
class VerticalPass final : public RowSink {
 public:
  VerticalPass(Pass pass, int width, RowSink& next)
      : pass_(std::move(pass)),
        row_bytes_(static_cast<size_t>(width) * kChannels),
        next_(next),
        row_(round_up(row_bytes_, kBlockBytes)),
        ring_(row_.size() * pass_.weights.taps),
        lines_(pass_.weights.taps) {}

  void push(const std::uint8_t* rgb) override {
    std::memcpy(slot(received_++), rgb, row_bytes_);
    for (; sent_ < std::ssize(pass_.weights.outputs); ++sent_) {
      const Weights::Output& output = pass_.weights.outputs[sent_];
      if (output.first + output.count > received_) return;
      for (int tap = 0; tap < output.count; ++tap) lines_[tap] = slot(output.first + tap);
      sum_lines(pass_, sent_, lines_.data(), row_.size(), row_.data());
      next_.push(row_.data());
    }
  }

 private:
  std::uint8_t* slot(int row) { return &ring_[row % pass_.weights.taps * row_.size()]; }

  Pass pass_;
  size_t row_bytes_;
  RowSink& next_;
  std::vector<std::uint8_t> row_;
  std::vector<std::uint8_t> ring_;
  std::vector<const std::uint8_t*> lines_;
  int received_ = 0;
  int sent_ = 0;
};

bool is_horizontal_first(const Resize& resize, Orientation orientation) {
  return resize.is_y_first == orientation.transposes;
}

}  // namespace

// A source that is stored sideways is resized that way, and only the result is turned.
Resizer::Resizer(const Resize& resize, Size source, Orientation orientation)
    : result_(make_bitmap(resize.canvas, resize.margin)),
      writer_(result_, (resize.canvas.width - resize.x.count) / 2,
              (resize.canvas.height - resize.y.count) / 2, {resize.x.count, resize.y.count},
              orientation) {
  const auto pass_for = [&](const Axis& axis, int pixels, bool is_flipped) {
    return Pass{make_weights(axis, pixels, is_flipped, resize.filter, resize.rounding),
                resize.rounding, resize.padding};
  };
  Pass horizontal = pass_for(resize.x, source.width, orientation.flips_x);
  Pass vertical = pass_for(resize.y, source.height, orientation.flips_y);
  if (orientation.transposes) std::swap(horizontal, vertical);

  const Size in = {horizontal.weights.inputs, vertical.weights.inputs};
  const Size out = orientation.apply({resize.x.count, resize.y.count});
  first_column_ = horizontal.weights.begin;
  first_row_ = vertical.weights.begin;
  end_row_ = first_row_ + in.height;
  if (is_horizontal_first(resize, orientation)) {
    second_pass_ = std::make_unique<VerticalPass>(std::move(vertical), out.width, writer_);
    first_pass_ = std::make_unique<HorizontalPass>(std::move(horizontal), in.height, *second_pass_);
  } else {
    second_pass_ = std::make_unique<HorizontalPass>(std::move(horizontal), out.height, writer_);
    first_pass_ = std::make_unique<VerticalPass>(std::move(vertical), in.width, *second_pass_);
  }
}

void Resizer::push(const std::uint8_t* rgb) {
  if (row_ >= first_row_ && row_ < end_row_) first_pass_->push(rgb + first_column_ * kChannels);
  ++row_;
}

std::int64_t Resizer::scratch_bytes(const Resize& resize, Size source, Orientation orientation) {
  const Size in = orientation.apply(source);
  const Size out = orientation.apply({resize.x.count, resize.y.count});
  const Size taps = orientation.apply({max_taps(resize.x, source.width, resize.filter),
                                       max_taps(resize.y, source.height, resize.filter)});
  const auto table = [](std::int64_t outputs, std::int64_t count) {
    return outputs * (count * 4 + static_cast<std::int64_t>(sizeof(Weights::Output)));
  };
  // One output's exact weights are held for a moment, and may span a window far larger than the
  // source.
  const std::int64_t exact = 32 * std::int64_t{std::max(resize.x.length, resize.y.length)};
  const std::int64_t columns =
      std::int64_t{in.width + out.width} * std::int64_t{HorizontalPass::kColumnBytes + 8};
  const std::int64_t ring_width = is_horizontal_first(resize, orientation) ? out.width : in.width;
  const std::int64_t ring = (ring_width * kChannels + kBlockBytes + 8) * (taps.height + 1);
  return table(out.width, taps.width) + table(out.height, taps.height) + exact + columns + ring +
         1024;
}

}  // namespace plait::image
