// A GIF's first frame, through giflib.
#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "base/units.h"
#include "image/codecs/common.h"

namespace plait::image {
namespace {

struct GifFrame {
  Size canvas;  // It grows to hold the frame.
  int left = 0;
  int top = 0;
  Size size;
  bool is_interlaced = false;
  int transparent = NO_TRANSPARENT_COLOR;
  std::string_view from_descriptor;
};

void skip_gif_palette(Cursor& cursor, int flags) {
  if ((flags & 0x80) != 0) cursor.take(size_t{kChannels} << ((flags & 7) + 1));
}

// Gives the first of them.
std::string_view skip_gif_blocks(Cursor& cursor) {
  const std::string_view first = cursor.take(cursor.byte());
  for (std::string_view block = first; !block.empty();) block = cursor.take(cursor.byte());
  return first;
}

GifFrame find_gif_frame(std::string_view file) {
  Cursor cursor(Format::kGif, file.substr(6));
  const Size screen = {static_cast<int>(cursor.little(2)), static_cast<int>(cursor.little(2))};
  skip_gif_palette(cursor, cursor.take(3)[0]);
  GifFrame frame;
  // The walk goes on past the first frame, to find a cut. Some writers leave out the trailer.
  while (frame.from_descriptor.empty() || !cursor.rest().empty()) {
    const bool is_first = frame.from_descriptor.empty();
    const int kind = cursor.byte();
    if (kind == '!') {
      const int label = cursor.byte();
      const std::string_view block = skip_gif_blocks(cursor);
      if (is_first && label == GRAPHICS_EXT_FUNC_CODE && block.size() >= 4 && (block[0] & 1) != 0) {
        frame.transparent = static_cast<unsigned char>(block[3]);
      }
    } else if (kind == ',') {
      const std::string_view start = cursor.rest();
      std::array<int, 4> box;
      for (int& value : box) value = static_cast<int>(cursor.little(2));
      const int flags = cursor.byte();
      skip_gif_palette(cursor, flags);
      cursor.take(1);
      skip_gif_blocks(cursor);
      if (!is_first) continue;
      const auto [left, top, width, height] = box;
      frame = {checked_size(Format::kGif, std::max(screen.width, left + width),
                            std::max(screen.height, top + height)),
               left,
               top,
               checked_size(Format::kGif, width, height),
               (flags & 0x40) != 0,
               frame.transparent,
               start};
    } else if (!is_first) {
      break;
    } else if (kind == ';') {
      refuse_corrupt(Format::kGif, "it has no frame");
    }
  }
  return frame;
}

Info probe_gif(std::string_view file) {
  const GifFrame frame = find_gif_frame(file);
  const std::int64_t rows = frame.canvas.width * std::int64_t{kChannels + 1} + 64 * kKiB;
  return {.size = frame.canvas,
          .decoder_bytes = rows + (frame.is_interlaced ? frame.size.area() : 0)};
}

int supply_gif(GifFileType* gif, GifByteType* bytes, int count) {
  auto& rest = *static_cast<std::string_view*>(gif->UserData);
  const size_t copied = rest.copy(reinterpret_cast<char*>(bytes), count);
  rest.remove_prefix(copied);
  return static_cast<int>(copied);
}

[[noreturn]] void refuse_gif(int error) {
  const char* message = GifErrorString(error);
  refuse_corrupt(Format::kGif, message != nullptr ? message : "it cannot be read");
}

// An index that is past the palette is black, and with no palette the indices are greys.
std::array<Color, 256> gif_colors(const GifFileType& gif, int transparent) {
  const ColorMapObject* palette =
      gif.Image.ColorMap != nullptr ? gif.Image.ColorMap : gif.SColorMap;
  std::array<Color, 256> colors = {};
  for (int index = 0; index < std::ssize(colors); ++index) {
    if (palette == nullptr) {
      colors[index].fill(static_cast<std::uint8_t>(index));
    } else if (index < palette->ColorCount) {
      const GifColorType& color = palette->Colors[index];
      colors[index] = {color.Red, color.Green, color.Blue};
    }
  }
  if (transparent != NO_TRANSPARENT_COLOR) colors[transparent] = kWhite;
  return colors;
}

void read_gif(std::string_view file, Size stored, RowSink& sink) {
  const GifFrame frame = find_gif_frame(file);
  int error = 0;
  const auto close = [](GifFileType* open) { DGifCloseFile(open, nullptr); };
  const std::unique_ptr<GifFileType, decltype(close)> gif(DGifOpen(&file, supply_gif, &error),
                                                          close);
  if (!gif) refuse_gif(error);
  file = frame.from_descriptor;
  if (DGifGetImageDesc(gif.get()) != GIF_OK) refuse_gif(gif->Error);

  const int width = frame.size.width;
  std::vector<GifPixelType> indices(
      static_cast<size_t>(frame.is_interlaced ? frame.size.area() : width));
  const auto line = [&](size_t y) { return &indices[frame.is_interlaced ? y * width : 0]; };
  const auto read_line = [&](int y) {
    if (DGifGetLine(gif.get(), line(y), width) != GIF_OK) refuse_gif(gif->Error);
  };
  if (frame.is_interlaced) {
    for (const auto& [first, step] : {std::pair{0, 8}, {4, 8}, {2, 4}, {1, 2}}) {
      for (int y = first; y < frame.size.height; y += step) read_line(y);
    }
  }

  const std::array<Color, 256> colors = gif_colors(*gif, frame.transparent);
  const Color background = colors[std::max(frame.transparent, 0)];  // As Pillow has it.
  Bitmap row = make_bitmap({stored.width, 1}, background);
  std::uint8_t* covered = &row.rgb[row.offset(frame.left, 0)];
  for (int y = -frame.top; y < stored.height - frame.top; ++y) {
    if (y >= 0 && y < frame.size.height) {
      if (!frame.is_interlaced) read_line(y);
      const GifPixelType* index = line(y);
      for (int x = 0; x < width; ++x)
        std::memcpy(covered + x * kChannels, &colors[index[x]], kChannels);
    } else if (y == frame.size.height) {
      fill_pixels(covered, width, background);
    }
    sink.push(row.rgb.data());
  }
}

}  // namespace

const Codec kGifCodec = {probe_gif, read_gif};

}  // namespace plait::image
