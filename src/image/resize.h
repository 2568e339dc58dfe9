// Resizes an image as its rows arrive, holding only those that the filter spans. It gives the bytes
// of torchvision or Pillow on every platform, since all its sums are of integers.
#pragma once
#include <cstdint>
#include <memory>

#include "image/rows.h"
#include "image/weights.h"

namespace plait::image {

// Everything here is upright, however the source is stored.
struct Resize {
  Axis x;
  Axis y;
  Filter filter = Filter::kBicubic;
  Rounding rounding = Rounding::kTorchvision;
  bool is_y_first = false;  // The order matters, since each pass rounds.
  Color padding = {};       // Around the source.
  // The result is a bitmap of this size and color, with the kept pixels in its center. An odd
  // margin has its extra pixel on the right or at the bottom.
  Size canvas;
  Color margin = {};
};

class Resizer final : public RowSink {
 public:
  Resizer(const Resize& resize, Size source, Orientation orientation);
  void push(const std::uint8_t* rgb) override;
  Bitmap take() { return std::move(result_); }  // After the last row.

  // The most that one holds, besides its result.
  static std::int64_t scratch_bytes(const Resize& resize, Size source, Orientation orientation);

 private:
  Bitmap result_;
  BitmapWriter writer_;
  std::unique_ptr<RowSink> second_pass_;
  std::unique_ptr<RowSink> first_pass_;
  int row_ = 0;
  // The part of the stored source that is read.
  int first_column_;
  int first_row_;
  int end_row_;
};

}  // namespace plait::image
