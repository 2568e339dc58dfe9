// Image files to pixels: JPEG, PNG, WebP and GIF, told apart by their bytes. Any thread may call
// these. A bad file throws an Error with no capital or full stop, such as "the JPEG file is cut
// short...", for the caller to put after the name of the file or field.
#pragma once
#include <cstdint>
#include <string_view>

#include "image/bitmap.h"

namespace plait::image {

inline constexpr std::int64_t kMaxPixels = 250'000'000;  // Phones make up to 200 million.
inline constexpr int kMaxSide = 65'500;

enum class Format { kJpeg, kPng, kWebp, kGif };

struct Info {
  Format format = Format::kJpeg;
  Size size;            // Upright, so after the orientation is applied.
  int orientation = 1;  // EXIF's, from 1 to 8.
  // The decoder's peak memory. It hands on a row at a time, so this has a term for each pixel only
  // where the format forces one, as a progressive JPEG does.
  std::int64_t decoder_bytes = 0;
};

// Walks the file's structure, in linear time and constant memory, and decodes nothing. Refuses
// other formats by name, a file that is cut short or past a limit, and all files if PLAIT_IMAGES
// was off.
Info probe(std::string_view file);

// The upright image, with what is transparent laid on white. Takes decoder_bytes and the result.
// Throws as probe() does, and for corrupt pixels. make_tiles() in processor.h needs far less
// memory.
Bitmap decode(std::string_view file);

}  // namespace plait::image
