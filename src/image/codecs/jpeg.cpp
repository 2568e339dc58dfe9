// JPEG, through libjpeg-turbo.
#include <algorithm>
#include <cstdio>
#include <vector>

// It needs <cstdio>.
#include <jpeglib.h>

// The codes of the messages depend on the version, which only the header above defines.
#include <jerror.h>

#include "base/error.h"
#include "base/types.h"
#include "base/units.h"
#include "image/codecs/common.h"

namespace plait::image {
namespace {

// Each scan passes over the whole image, however short it is. Encoders write about ten.
constexpr int kMaxScans = 100;

struct JpegFrame {
  Size size;
  int components = 0;
  std::int64_t blocks = 0;  // Of 8 by 8 samples, in all components.
  int max_vertical = 1;     // The largest sampling factor.
  bool is_progressive = false;
  bool is_arithmetic = false;
};

JpegFrame parse_jpeg_frame(int marker, std::string_view segment) {
  if (segment.size() < 6) refuse_corrupt(Format::kJpeg, "its frame header is too short");
  Cursor fields(Format::kJpeg, segment);
  const int bits = fields.byte();
  if (bits != 8 || (marker & 7) > 2) {
    fail("the JPEG file is {}, which is not supported. Convert it to PNG or an ordinary JPEG",
         bits != 8 ? fmt::format("of {} bits", bits) : "lossless or hierarchical");
  }
  JpegFrame frame = {.is_progressive = (marker & 7) == 2, .is_arithmetic = (marker & 8) != 0};
  const std::uint32_t height = fields.big(2);
  frame.size = checked_size(Format::kJpeg, fields.big(2), height);
  frame.components = fields.byte();
  if (frame.components != 1 && frame.components != 3 && frame.components != 4) {
    refuse_corrupt(Format::kJpeg, fmt::format("it has {} components", frame.components));
  }
  int max_horizontal = 1;
  int blocks_in_unit = 0;
  for (int component = 0; component < frame.components; ++component) {
    const int factors = static_cast<unsigned char>(fields.take(3)[1]);
    max_horizontal = std::max(max_horizontal, factors >> 4);
    frame.max_vertical = std::max(frame.max_vertical, factors & 15);
    blocks_in_unit += (factors >> 4) * (factors & 15);
  }
  const Size units = {ceil_div(frame.size.width, 8 * max_horizontal),
                      ceil_div(frame.size.height, 8 * frame.max_vertical)};
  frame.blocks = units.area() * blocks_in_unit;
  return frame;
}

// Passes over compressed data, and over markers that have no segment.
int next_jpeg_marker(Cursor& cursor) {
  for (;;) {
    cursor.take(cursor.rest().find('\xFF'));
    int marker = cursor.byte();
    while (marker == 0xFF) marker = cursor.byte();
    if (marker > 1 && (marker < JPEG_RST0 || marker > JPEG_RST0 + 7)) return marker;
  }
}

// The walk ends with the first image. Phones put previews, gain maps and videos after it.
Info probe_jpeg(std::string_view file) {
  constexpr int kStartOfImage = 0xD8;
  constexpr int kStartOfScan = 0xDA;
  constexpr std::string_view kExifPrefix("Exif\0\0", 6);
  Cursor cursor(Format::kJpeg, file.substr(2));
  JpegFrame frame;
  Metadata metadata;
  int scans = 0;
  int scanned_components = 0;
  bool keeps_coefficients = false;
  for (int marker; (marker = next_jpeg_marker(cursor)) != JPEG_EOI;) {
    if (marker == kStartOfImage) refuse_cut(Format::kJpeg);
    const std::string_view segment = cursor.take(std::max<std::uint32_t>(cursor.big(2), 2) - 2);
    if (marker >> 4 == 0xC && marker != 0xC4 && marker != 0xC8 && marker != 0xCC) {
      if (frame.components > 0) refuse_corrupt(Format::kJpeg, "it has two frames");
      frame = parse_jpeg_frame(marker, segment);
    } else if (marker == kStartOfScan) {
      if (frame.components == 0) refuse_corrupt(Format::kJpeg, "a scan precedes its frame");
      if (++scans > kMaxScans) {
        fail("the JPEG file has over {} scans, which is the limit. Save the image again",
             kMaxScans);
      }
      scanned_components += Cursor(Format::kJpeg, segment).byte();
      if (frame.is_progressive || scanned_components < frame.components) keeps_coefficients = true;
    } else if (marker == JPEG_APP0 + 1 && scans == 0) {
      if (segment.starts_with(kExifPrefix) && metadata.exif.empty()) metadata.exif = segment;
      if (segment.starts_with("http://ns.adobe.com/xap/1.0/")) metadata.xmp = segment;
    }
  }
  // A Huffman code takes a bit for each block at the least. Half allows for blocks that only pad.
  const auto bits = 8 * static_cast<std::int64_t>(file.size() - cursor.rest().size());
  if (scans == 0 || scanned_components < frame.components ||
      (!frame.is_arithmetic && bits < frame.blocks / 2)) {
    refuse_cut(Format::kJpeg);
  }
  // A row of blocks with the rows around it, upsampled rows and the output, and then the tables.
  const std::int64_t rows = std::int64_t{frame.components} * frame.max_vertical * 12 + 8;
  std::int64_t bytes = (frame.size.width + 128) * rows + 128 * kKiB;
  if (keeps_coefficients) bytes += frame.blocks * DCTSIZE2 * 2 + frame.size.height * 8;
  return {.size = frame.size, .orientation = metadata.orientation(), .decoder_bytes = bytes};
}

class JpegDecoder {
 public:
  JpegDecoder() {
    state_.err = jpeg_std_error(&errors_);
    state_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = warn;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&state_); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  void read(std::string_view file, Size size, RowSink& sink) {
    run([&] {
      jpeg_create_decompress(&state_);
      jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
      jpeg_read_header(&state_, TRUE);
    });
    if (Size{static_cast<int>(state_.image_width), static_cast<int>(state_.image_height)} != size) {
      refuse_corrupt(Format::kJpeg, "it has two sizes");
    }
    const bool is_cmyk = state_.num_components == 4;
    state_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    run([&] { jpeg_start_decompress(&state_); });
    std::vector<std::uint8_t> row(static_cast<size_t>(size.width) * 4);
    JSAMPROW pixels = row.data();
    for (int y = 0; y < size.height; ++y) {
      run([&] { jpeg_read_scanlines(&state_, &pixels, 1); });
      if (is_cmyk) cmyk_to_rgb(pixels, size.width);
      sink.push(pixels);
    }
  }

 private:
  [[noreturn]] static void stop(j_common_ptr state) {
    std::longjmp(static_cast<JpegDecoder*>(state->client_data)->on_error_, 1);
  }

  // After these warnings the library makes up pixels. Cameras cause others, which do no harm.
  static void warn(j_common_ptr state, int /*level*/) {
    const int code = state->err->msg_code;
    if (code == JWRN_HIT_MARKER || code == JWRN_JPEG_EOF || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      stop(state);
    }
  }

  template <class Call>
  void run(const Call& call) {
    if (returns(on_error_, call)) return;
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&state_), message);
    refuse_corrupt(Format::kJpeg, message);
  }

  // In place. Adobe's files, which are nearly all, store the absence of each ink.
  void cmyk_to_rgb(std::uint8_t* pixels, int count) const {
    const unsigned flip = state_.saw_Adobe_marker ? 0 : 255;
    for (std::uint8_t* rgb = pixels; count > 0; --count, pixels += 4, rgb += kChannels) {
      const unsigned light = pixels[3] ^ flip;
      for (int channel = 0; channel < kChannels; ++channel) {
        rgb[channel] = static_cast<std::uint8_t>(((pixels[channel] ^ flip) * light + 127) / 255);
      }
    }
  }

  jpeg_decompress_struct state_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_;
};

void read_jpeg(std::string_view file, Size stored, RowSink& sink) {
  JpegDecoder().read(file, stored, sink);
}

}  // namespace

const Codec kJpegCodec = {probe_jpeg, read_jpeg};

}  // namespace plait::image
