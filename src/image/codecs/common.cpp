#include "image/codecs/common.h"

#include <array>
#include <optional>

#include "base/error.h"
#include "base/units.h"

namespace plait::image {
namespace {

std::string_view name_of(Format format) {
  constexpr std::array kNames = {"JPEG", "PNG", "WebP", "GIF"};
  return kNames[static_cast<int>(format)];
}

// EXIF is a TIFF file, whose first directory has the orientation.
std::optional<std::uint32_t> exif_orientation(std::string_view tiff) {
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  while (tiff.starts_with(std::string_view("Exif\0\0", 6))) tiff.remove_prefix(6);
  if (tiff.size() < 8 || !(tiff.starts_with("II") || tiff.starts_with("MM"))) return std::nullopt;
  const auto number = [&](size_t offset, size_t bytes) {
    return (tiff[0] == 'I' ? little_endian : big_endian)(tiff.substr(offset, bytes));
  };
  const size_t directory = number(4, 4);
  if (directory > tiff.size() - 2) return std::nullopt;
  size_t entry = directory + 2;
  for (auto left = number(directory, 2); left > 0 && tiff.size() - entry >= kEntryBytes; --left) {
    if (number(entry, 2) == kOrientationTag) {
      return number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    }
    entry += kEntryBytes;
  }
  return std::nullopt;
}

std::uint32_t xmp_orientation(std::string_view xmp) {
  for (const std::string_view name : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t found = xmp.find(name);
    if (found != std::string_view::npos && found + name.size() < xmp.size()) {
      return xmp[found + name.size()] - '0';
    }
  }
  return 1;
}

}  // namespace

const Codec& codec_for(Format format) {
  const std::array codecs = {&kJpegCodec, &kPngCodec, &kWebpCodec, &kGifCodec};
  return *codecs[static_cast<int>(format)];
}

void refuse_cut(Format format) {
  fail("the {} file is cut short. Send the whole file", name_of(format));
}

void refuse_corrupt(Format format, std::string_view fault) {
  fail("the {} file is corrupt ({}). Save the image again", name_of(format), fault);
}

Size checked_size(Format format, std::int64_t width, std::int64_t height) {
  if (width == 0 || height == 0) refuse_corrupt(format, "it has no pixels");
  if (width > kMaxSide || height > kMaxSide || width * height > kMaxPixels) {
    fail(
        "the {} image is {} by {} pixels, and the limit is {} pixels, with {} on a side. Scale it "
        "down",
        name_of(format), width, height, format_count(kMaxPixels), format_count(kMaxSide));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

std::uint32_t big_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

std::uint32_t little_endian(std::string_view bytes) {
  std::uint32_t value = 0;
  for (size_t index = bytes.size(); index-- > 0;) {
    value = value << 8 | static_cast<unsigned char>(bytes[index]);
  }
  return value;
}

std::string_view Cursor::take(size_t count) {
  if (count > rest_.size()) refuse_cut(format_);
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

int Metadata::orientation() const {
  const std::uint32_t value = exif_orientation(exif).value_or(xmp_orientation(xmp));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

void lay_on_white(std::uint8_t* pixels, int count) {
  std::uint8_t* rgb = pixels;
  for (; count > 0; --count, pixels += 4, rgb += kChannels) {
    const unsigned alpha = pixels[3];
    for (int channel = 0; channel < kChannels; ++channel) {
      rgb[channel] = static_cast<std::uint8_t>(255 - ((255 - pixels[channel]) * alpha + 127) / 255);
    }
  }
}

}  // namespace plait::image
