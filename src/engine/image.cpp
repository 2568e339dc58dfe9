#include "plait/image.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "formats/sha.h"
#include "image/decode.h"

namespace plait {

Image::Image(std::string bytes, std::string field) {
  Data data{.bytes = std::move(bytes), .field = std::move(field)};
  try {
    const image::Size size = image::probe(data.bytes).size;
    data.width = size.width;
    data.height = size.height;
  } catch (const Error& error) {
    reject(data.field, "{}: {}.", data.field, error.what());
  }
  formats::Sha sha(formats::Sha::Kind::kSha256);
  sha.add(std::as_bytes(std::span(data.bytes)));
  std::ranges::copy(sha.finish(), data.hash.begin());
  data_ = std::make_shared<const Data>(std::move(data));
}

}  // namespace plait
