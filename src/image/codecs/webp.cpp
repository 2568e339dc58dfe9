// WebP, through libwebp, which decodes only whole frames.
#include <webp/decode.h>

#include <cstring>
#include <vector>

#include "base/units.h"
#include "image/codecs/common.h"
#include "image/codecs/webp_groups.h"

namespace plait::image {
namespace {

// The first frame, and its place on the canvas.
struct WebpFrame {
  Size canvas;
  int left = 0;
  int top = 0;
  Size size;
  std::string_view chunks;  // Its alpha, if that is apart, and its pixels.
  bool has_alpha = false;
  std::string_view lossless_stream;  // Of its pixels or its alpha, if either is coded that way.
  Metadata metadata;

  const std::uint8_t* data() const { return reinterpret_cast<const std::uint8_t*>(chunks.data()); }
  int channels() const { return has_alpha ? 4 : kChannels; }
};

void walk_webp_chunks(Cursor cursor, bool is_in_frame, WebpFrame& frame) {
  const char* alpha = nullptr;
  while (cursor.rest().size() >= 8) {
    const char* start = cursor.rest().data();
    const std::string_view type = cursor.take(4);
    const std::string_view data = cursor.take(cursor.little(4));
    if (data.size() % 2 != 0 && !cursor.rest().empty()) cursor.take(1);
    if (type == "EXIF") frame.metadata.exif = data;
    if (type == "XMP ") frame.metadata.xmp = data;
    if (!frame.chunks.empty()) continue;

    Cursor fields(Format::kWebp, data);
    if (type == "VP8X") {
      fields.take(4);
      const std::uint32_t width = fields.little(3) + 1;
      frame.canvas = checked_size(Format::kWebp, width, fields.little(3) + 1);
    } else if (type == "ANMF" && !is_in_frame) {
      frame.left = static_cast<int>(2 * fields.little(3));
      frame.top = static_cast<int>(2 * fields.little(3));
      fields.take(10);
      walk_webp_chunks(fields, true, frame);
    } else if (type == "ALPH") {
      alpha = start;
      frame.lossless_stream = (fields.byte() & 3) != 0 ? fields.rest() : "";
    } else if (type == "VP8 ") {
      frame.chunks = {alpha != nullptr ? alpha : start, cursor.rest().data()};
    } else if (type == "VP8L") {
      frame.chunks = {start, cursor.rest().data()};
      fields.take(5);
      frame.lossless_stream = fields.rest();
    }
  }
}

WebpFrame find_webp_frame(std::string_view file) {
  Cursor riff(Format::kWebp, file.substr(4));
  Cursor body(Format::kWebp, riff.take(riff.little(4)));
  body.take(4);
  WebpFrame frame;
  walk_webp_chunks(body, false, frame);
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(frame.data(), frame.chunks.size(), &features) != VP8_STATUS_OK) {
    refuse_corrupt(Format::kWebp, "it has no frame that can be read");
  }
  frame.size = checked_size(Format::kWebp, features.width, features.height);
  frame.has_alpha = features.has_alpha != 0;
  if (frame.canvas.area() == 0) frame.canvas = frame.size;
  if (frame.left + frame.size.width > frame.canvas.width ||
      frame.top + frame.size.height > frame.canvas.height) {
    refuse_corrupt(Format::kWebp, "its frame is outside its canvas");
  }
  return frame;
}

Info probe_webp(std::string_view file) {
  const WebpFrame frame = find_webp_frame(file);
  const std::int64_t pixels = frame.size.area();
  std::int64_t bytes =
      pixels * frame.channels() + frame.canvas.width * std::int64_t{256} + 128 * kKiB;
  if (frame.has_alpha) bytes += pixels;
  if (!frame.lossless_stream.empty()) {
    // The lossless decoder has its own copy of the pixels, its transforms' data, and its tables.
    bytes += pixels * 5 + count_webp_groups(frame.lossless_stream, frame.size) * 21 * kKiB;
  }
  return {
      .size = frame.canvas, .orientation = frame.metadata.orientation(), .decoder_bytes = bytes};
}

void read_webp(std::string_view file, Size stored, RowSink& sink) {
  const WebpFrame frame = find_webp_frame(file);
  const int stride = frame.size.width * frame.channels();
  std::vector<std::uint8_t> pixels(static_cast<size_t>(stride) * frame.size.height);
  const auto decode_into = frame.has_alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (!decode_into(frame.data(), frame.chunks.size(), pixels.data(), pixels.size(), stride)) {
    refuse_corrupt(Format::kWebp, "its pixels cannot be decoded");
  }
  Bitmap row = make_bitmap({stored.width, 1}, kWhite);
  for (int y = -frame.top; y < stored.height - frame.top; ++y) {
    std::uint8_t* covered = &row.rgb[row.offset(frame.left, 0)];
    if (y >= 0 && y < frame.size.height) {
      std::uint8_t* decoded = &pixels[static_cast<size_t>(y) * stride];
      if (frame.has_alpha) lay_on_white(decoded, frame.size.width);
      std::memcpy(covered, decoded, static_cast<size_t>(frame.size.width) * kChannels);
    } else if (y == frame.size.height) {
      fill_pixels(covered, frame.size.width, kWhite);
    }
    sink.push(row.rgb.data());
  }
}

}  // namespace

const Codec kWebpCodec = {probe_webp, read_webp};

}  // namespace plait::image
