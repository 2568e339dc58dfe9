#include "image/decode.h"

#include <optional>

#include "base/error.h"
#include "image/codecs/codec.h"

namespace plait::image {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view file, size_t offset, std::string_view magic) {
  return file.size() >= offset && file.substr(offset).starts_with(magic);
}

std::optional<Format> format_of(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return Format::kJpeg;
  if (file.starts_with("\x89PNG")) return Format::kPng;
  if (file.starts_with("RIFF") && has_at(file, 8, "WEBP")) return Format::kWebp;
  if (file.starts_with("GIF87a") || file.starts_with("GIF89a")) return Format::kGif;
  return std::nullopt;
}

[[noreturn]] void refuse_kind(std::string_view kind,
                              std::string_view cure = "Convert it to JPEG or PNG") {
  fail("the file is {}, and only JPEG, PNG, WebP and GIF images are supported. {}", kind, cure);
}

[[noreturn]] void refuse_format(std::string_view file) {
  const auto starts = [&](auto... magics) { return (file.starts_with(magics) || ...); };
  const auto has_within = [&](size_t bytes, auto... words) {
    return ((file.substr(0, bytes).find(words) != std::string_view::npos) || ...);
  };
  if (file.empty()) fail("the image file is empty");
  if (has_at(file, 4, "ftyp")) {  // The brands follow.
    if (has_within(64, "avif", "avis")) refuse_kind("an AVIF image");
    if (has_within(64, "heic", "heix", "hevc", "mif1", "msf1")) {
      refuse_kind("a HEIC image",
                  "Export it as JPEG, or set an iPhone's camera to Formats > Most Compatible");
    }
    refuse_kind("a video", "Send its frames as images");
  }
  if (starts("II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv)) refuse_kind("a TIFF or raw camera image");
  if (starts("BM") && has_at(file, 15, "\0\0\0"sv)) refuse_kind("a BMP image");
  if (starts("\xFF\x0A") || has_at(file, 4, "JXL ")) refuse_kind("a JPEG XL image");
  if (starts("\xFF\x4F\xFF\x51") || has_at(file, 4, "jP  ")) refuse_kind("a JPEG 2000 image");
  if (has_within(1024, "%PDF-")) refuse_kind("a PDF document", "Render each page as a PNG");
  if (has_within(1024, "<html", "<!DOCTYPE html", "<!doctype html")) {
    refuse_kind("a web page", "Send the image itself");
  }
  if (has_within(4096, "<svg")) refuse_kind("an SVG drawing", "Render it as a PNG");
  refuse_kind("of no known image format");
}

}  // namespace

Info probe(std::string_view file) {
  const std::optional<Format> format = format_of(file);
  if (!format) refuse_format(file);
  Info info = codec_for(*format).probe(file);
  info.format = *format;
  info.size = Orientation(info.orientation).apply(info.size);
  return info;
}

void read_rows(std::string_view file, const Info& info, RowSink& sink) {
  codec_for(info.format).read(file, Orientation(info.orientation).apply(info.size), sink);
}

Bitmap decode(std::string_view file) {
  const Info info = probe(file);
  Bitmap bitmap = make_bitmap(info.size);
  BitmapWriter writer(bitmap, 0, 0, info.size, Orientation(info.orientation));
  read_rows(file, info, writer);
  return bitmap;
}

}  // namespace plait::image
