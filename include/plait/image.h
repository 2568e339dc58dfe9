// An image for a model that sees. docs/images.md lists the formats and the limits.
#pragma once
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "plait/export.h"

namespace plait {

// A handle to the bytes of an image file, which never change. Copies share them, and any thread may
// use it. An engine decodes the pixels only if the image is in none of its caches.
class PLAIT_API Image {
 public:
  using Hash = std::array<std::uint8_t, 32>;

  // Reads the header and hashes the bytes. `field` is what errors call the image. Throws
  // RequestError for a format that plait does not read, a cut file, or too many pixels.
  explicit Image(std::string bytes, std::string field = "image");

  int width() const { return data_->width; }  // These two are as it is shown, after EXIF.
  int height() const { return data_->height; }
  std::string_view bytes() const { return data_->bytes; }
  const Hash& hash() const { return data_->hash; }  // The SHA-256 of the bytes.
  const std::string& field() const { return data_->field; }

 private:
  struct Data {
    std::string bytes;
    std::string field;
    int width = 0;
    int height = 0;
    Hash hash{};
  };

  std::shared_ptr<const Data> data_;
};

}  // namespace plait
