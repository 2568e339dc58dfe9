// PNG, through libpng. An animated one's first image is an ordinary PNG.
#include <png.h>
#include <zlib.h>

#include <cstdio>
#include <cstring>
#include <new>
#include <vector>

#include "base/error.h"
#include "base/units.h"
#include "image/codecs/common.h"

namespace plait::image {
namespace {

constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1A\n";
constexpr std::int64_t kMaxDeflateRatio = 1032;

struct PngChunk {
  std::string_view type;
  std::string_view data;
};

PngChunk next_png_chunk(Cursor& cursor) {
  const std::uint32_t length = cursor.big(4);
  const PngChunk chunk = {cursor.take(4), cursor.take(length)};
  const std::uint32_t checksum = cursor.big(4);
  const bool is_critical = (chunk.type[0] & 0x20) == 0;
  const auto* bytes = reinterpret_cast<const Bytef*>(chunk.type.data());
  if (is_critical && crc32_z(0, bytes, 4 + chunk.data.size()) != checksum) {
    refuse_corrupt(Format::kPng, "a checksum is wrong");
  }
  return chunk;
}

Info probe_png(std::string_view file) {
  Cursor cursor(Format::kPng, file);
  if (cursor.take(kPngSignature.size()) != kPngSignature) {
    refuse_corrupt(Format::kPng, "it was changed as if it were text");
  }
  const PngChunk header = next_png_chunk(cursor);
  if (header.type != "IHDR" || header.data.size() != 13) {
    refuse_corrupt(Format::kPng, "it does not start with its header");
  }
  const Size size = checked_size(Format::kPng, big_endian(header.data.substr(0, 4)),
                                 big_endian(header.data.substr(4, 4)));
  const int bits = static_cast<unsigned char>(header.data[8]);
  const int color_type = static_cast<unsigned char>(header.data[9]);
  const int channels = ((color_type & 3) == PNG_COLOR_TYPE_RGB ? 3 : 1) +
                       ((color_type & PNG_COLOR_MASK_ALPHA) != 0 ? 1 : 0);
  const bool is_interlaced = header.data[12] != 0;

  Metadata metadata;
  std::int64_t compressed = 0;
  for (PngChunk chunk; (chunk = next_png_chunk(cursor)).type != "IEND";) {
    if (chunk.type == "IDAT") compressed += std::ssize(chunk.data);
    if (chunk.type == "eXIf") metadata.exif = chunk.data;
    if (chunk.type == "iTXt" && chunk.data.starts_with("XML:com.adobe.xmp")) {
      metadata.xmp = chunk.data;
    }
  }
  if (compressed * kMaxDeflateRatio * 8 < size.area() * channels * bits) refuse_cut(Format::kPng);

  // Two rows of up to 8 bytes a pixel, the output, and zlib's window.
  std::int64_t bytes = (size.width + 16) * std::int64_t{20} + 128 * kKiB;
  if (is_interlaced) bytes += size.area() * 4;
  return {.size = size, .orientation = metadata.orientation(), .decoder_bytes = bytes};
}

class PngDecoder {
 public:
  explicit PngDecoder(std::string_view file) : rest_(file), allowance_(file.size()) {}
  ~PngDecoder() { png_destroy_read_struct(&state_, &info_, nullptr); }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;

  void read(Size size, RowSink& sink) {
    run([&] {
      state_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, ignore);
      info_ = png_create_info_struct(state_);
    });
    if (info_ == nullptr) throw std::bad_alloc();
    run([&] { read_header(); });
    const size_t channels = png_get_channels(state_, info_);
    const size_t row_bytes = size.width * channels;
    PLAIT_CHECK(png_get_rowbytes(state_, info_) == row_bytes && channels >= kChannels);

    // Each pass of an interlaced image adds pixels to all of it.
    std::vector<std::uint8_t> rows(row_bytes * (passes_ > 1 ? size.height : 1));
    for (int pass = 1; pass <= passes_; ++pass) {
      for (int y = 0; y < size.height; ++y) {
        std::uint8_t* row = &rows[passes_ > 1 ? y * row_bytes : 0];
        // With the last row, libpng inflates all that is left, which could take minutes.
        allowance_ = 4 * row_bytes + 256 * kKiB;
        run([&] { png_read_row(state_, row, nullptr); });
        if (pass < passes_) continue;
        if (channels > kChannels) lay_on_white(row, size.width);
        sink.push(row);
      }
    }
  }

 private:
  void read_header() {
    png_set_read_fn(state_, this, supply);
    // Text and profiles are never inflated, and the probe has checked the checksums that matter.
    png_set_keep_unknown_chunks(state_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_crc_action(state_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_read_info(state_, info_);
    png_set_expand(state_);
    png_set_strip_16(state_);
    png_set_gray_to_rgb(state_);
    passes_ = png_set_interlace_handling(state_);
    png_read_update_info(state_, info_);
  }

  static void supply(png_structp state, png_bytep bytes, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(state));
    if (count > self.rest_.size()) png_error(state, "it ends early");
    if (count > self.allowance_) png_error(state, "it has more data than pixels");
    std::memcpy(bytes, self.rest_.data(), count);
    self.rest_.remove_prefix(count);
    self.allowance_ -= count;
  }

  [[noreturn]] static void stop(png_structp state, const char* message) {
    auto& self = *static_cast<PngDecoder*>(png_get_error_ptr(state));
    std::snprintf(self.message_, sizeof self.message_, "%s", message);
    std::longjmp(self.on_error_, 1);
  }

  static void ignore(png_structp /*state*/, const char* /*message*/) {}

  template <class Call>
  void run(const Call& call) {
    if (!returns(on_error_, call)) refuse_corrupt(Format::kPng, message_);
  }

  std::string_view rest_;
  size_t allowance_;
  png_structp state_ = nullptr;
  png_infop info_ = nullptr;
  int passes_ = 1;
  char message_[128] = {};
  std::jmp_buf on_error_;
};

void read_png(std::string_view file, Size stored, RowSink& sink) {
  PngDecoder(file).read(stored, sink);
}

}  // namespace

const Codec kPngCodec = {probe_png, read_png};

}  // namespace plait::image
