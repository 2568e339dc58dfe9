// The seam between the formats and the rest of the layer.
#pragma once
#include <string_view>

#include "image/decode.h"
#include "image/rows.h"

namespace plait::image {

struct Codec {
  Info (*probe)(std::string_view file);                             // Its size is as stored.
  void (*read)(std::string_view file, Size stored, RowSink& sink);  // After probe() has passed.
};

extern const Codec kJpegCodec;
extern const Codec kPngCodec;
extern const Codec kWebpCodec;
extern const Codec kGifCodec;

const Codec& codec_for(Format format);  // Throws in a build without PLAIT_IMAGES.

void read_rows(std::string_view file, const Info& info, RowSink& sink);

}  // namespace plait::image
