#include "image/processor.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "base/overloaded.h"
#include "image/codecs/codec.h"
#include "image/tiling.h"

namespace plait::image {
namespace {

// Cubic convolution with a = -0.75 and no antialiasing, as torch's interpolate() has.
struct CubicTaps {
  std::array<int, 4> pixels;
  std::array<float, 4> weights;

  CubicTaps(int output, int from, int to) {
    const double center = (output + 0.5) * from / to - 0.5;
    for (int tap = 0; tap < 4; ++tap) {
      const int pixel = static_cast<int>(std::floor(center)) - 1 + tap;
      const double x = std::abs(pixel - center);
      pixels[tap] = std::clamp(pixel, 0, from - 1);
      weights[tap] = static_cast<float>(x <= 1 ? (1.25 * x - 2.25) * x * x + 1
                                               : ((-0.75 * x + 3.75) * x - 6) * x + 3);
    }
  }
};

std::vector<float> overview_of(const Bitmap& bitmap, Size size) {
  std::vector<float> levels(static_cast<size_t>(size.area() * kChannels));
  float* pixel = levels.data();
  for (int y = 0; y < size.height; ++y) {
    const CubicTaps rows(y, bitmap.size.height, size.height);
    for (int x = 0; x < size.width; ++x, pixel += kChannels) {
      const CubicTaps columns(x, bitmap.size.width, size.width);
      for (int tap = 0; tap < 16; ++tap) {
        const float weight = rows.weights[tap / 4] * columns.weights[tap % 4];
        const auto* rgb = &bitmap.rgb[bitmap.offset(columns.pixels[tap % 4], rows.pixels[tap / 4])];
        for (int channel = 0; channel < kChannels; ++channel)
          pixel[channel] += weight * rgb[channel];
      }
    }
  }
  return levels;
}

void push_rows(const Bitmap& bitmap, RowSink& sink) {
  for (int y = 0; y < bitmap.size.height; ++y) sink.push(&bitmap.rgb[bitmap.offset(0, y)]);
}

// Takes the image's rows, and gives them to every step that reads it.
class TileMaker final : public RowSink {
 public:
  TileMaker(const Processor& processor, Size size, Orientation orientation)
      : normalization_(processor.normalization), tiling_(make_tiling(processor, size)) {
    for (const Tiling::Step& step : tiling_.steps) {
      if (step.source != Tiling::kImage) continue;
      resizers_.push_back(std::make_unique<Resizer>(step.resize, size, orientation));
    }
  }

  void push(const std::uint8_t* rgb) override {
    for (const auto& resizer : resizers_) resizer->push(rgb);
  }

  std::vector<Tile> finish() {
    std::vector<std::shared_ptr<const Bitmap>> bitmaps;
    auto finished = resizers_.begin();
    for (const Tiling::Step& step : tiling_.steps) {
      std::unique_ptr<Resizer> resizer;
      if (step.source == Tiling::kImage) {
        resizer = std::move(*finished++);
      } else {
        const Bitmap& source = *bitmaps[step.source];
        resizer = std::make_unique<Resizer>(step.resize, source.size, Orientation());
        push_rows(source, *resizer);
      }
      bitmaps.push_back(std::make_shared<const Bitmap>(resizer->take()));
    }
    std::vector<Tile> tiles;
    tiles.reserve(tiling_.cuts.size());
    for (const Tiling::Cut& cut : tiling_.cuts) {
      const Size size = tiling_.layout.tiles[tiles.size()];
      if (cut.is_overview) {
        tiles.emplace_back(overview_of(*bitmaps[cut.step], size), size, normalization_);
      } else {
        tiles.emplace_back(bitmaps[cut.step], cut.left, cut.top, size, normalization_);
      }
    }
    return tiles;
  }

 private:
  Normalization normalization_;
  Tiling tiling_;
  std::vector<std::unique_ptr<Resizer>> resizers_;
};

}  // namespace

Processor default_processor(const Family& family) {
  constexpr Normalization kHalves = {.mean = {0.5, 0.5, 0.5}, .deviation = {0.5, 0.5, 0.5}};
  constexpr Normalization kClip = {.mean = {0.48145466, 0.4578275, 0.40821073},
                                   .deviation = {0.26862954, 0.26130258, 0.27577711}};
  const auto with = [&](Filter filter, const Normalization& normalization, Markers markers) {
    if (markers.placeholder.empty()) markers.placeholder = markers.image;
    return Processor{family, filter, normalization, std::move(markers)};
  };
  const Overloaded choose = {
      [&](const Idefics3&) {
        const std::string around = "<fake_token_around_image>";
        return with(Filter::kLanczos, kHalves,
                    {.image = "<image>", .begin = around, .end = around, .whole = "<global-img>"});
      },
      [&](const Qwen2Vl&) { return with(Filter::kBicubic, kClip, {"<|image_pad|>"}); },
      [&](const Gemma3&) {
        return with(
            Filter::kBilinear, kHalves,
            {"<start_of_image>", "<image_soft_token>", "<start_of_image>", "<end_of_image>"});
      },
      [&](const Gemma4&) {
        return with(Filter::kBicubic, {},
                    {.image = "<|image|>", .begin = "<|image>", .end = "<image|>"});
      },
      [&](const Llava&) { return with(Filter::kBicubic, kClip, {"<image>"}); },
      [&](const Phi3V&) { return with(Filter::kBilinear, kClip, {"<|image|>"}); },
      [&](const Pixtral&) {
        return with(Filter::kBicubic, kClip,
                    {.image = "[IMG]", .end = "[IMG_END]", .row_end = "[IMG_BREAK]"});
      }};
  return std::visit(choose, family);
}

Layout lay_out(const Processor& processor, Size size) {
  return make_tiling(processor, size).layout;
}

Memory memory_of(const Processor& processor, const Info& info) {
  const Tiling tiling = make_tiling(processor, info.size);
  // A kibibyte covers the lists' entries for a tile or a piece of the prompt.
  const std::int64_t entries = std::ssize(tiling.cuts) + std::ssize(tiling.layout.pieces);
  Memory memory = {.peak = info.decoder_bytes + entries * 1024};
  for (int index = 0; index < std::ssize(tiling.steps); ++index) {
    const auto& [source, resize] = tiling.steps[index];
    memory.peak +=
        source == Tiling::kImage
            ? Resizer::scratch_bytes(resize, info.size, Orientation(info.orientation))
            : Resizer::scratch_bytes(resize, tiling.steps[source].resize.canvas, Orientation());
    const bool is_kept = std::ranges::count(tiling.cuts, index, &Tiling::Cut::step) > 0;
    (is_kept ? memory.tiles : memory.peak) += resize.canvas.area() * kChannels;
  }
  if (tiling.cuts[0].is_overview) memory.tiles += tiling.layout.tiles[0].area() * kChannels * 4;
  memory.peak += memory.tiles;
  return memory;
}

std::vector<Tile> make_tiles(const Processor& processor, std::string_view file) {
  const Info info = probe(file);
  TileMaker maker(processor, info.size, Orientation(info.orientation));
  read_rows(file, info, maker);
  return maker.finish();
}

std::vector<Tile> make_tiles(const Processor& processor, const Bitmap& bitmap) {
  TileMaker maker(processor, bitmap.size, Orientation());
  push_rows(bitmap, maker);
  return maker.finish();
}

}  // namespace plait::image
