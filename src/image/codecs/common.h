// What the formats share. Each walks its file's structure itself, because the libraries allocate as
// they parse and find a cut only when they reach it. The libraries decode the pixels.
#pragma once
#include <csetjmp>
#include <cstdint>
#include <string_view>

#include "image/codecs/codec.h"

namespace plait::image {

[[noreturn]] void refuse_cut(Format format);
[[noreturn]] void refuse_corrupt(Format format, std::string_view fault);

// Refuses a size that is empty or past the limits.
Size checked_size(Format format, std::int64_t width, std::int64_t height);

// Of up to four bytes.
std::uint32_t big_endian(std::string_view bytes);
std::uint32_t little_endian(std::string_view bytes);

// Reads a file from the front. Reading past its end means that it was cut.
class Cursor {
 public:
  Cursor(Format format, std::string_view bytes) : format_(format), rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  std::string_view take(size_t count);
  int byte() { return static_cast<unsigned char>(take(1)[0]); }
  std::uint32_t big(size_t bytes) { return big_endian(take(bytes)); }
  std::uint32_t little(size_t bytes) { return little_endian(take(bytes)); }

 private:
  Format format_;
  std::string_view rest_;
};

struct Metadata {
  std::string_view exif;
  std::string_view xmp;

  // EXIF's, or else XMP's, as Pillow has it. Metadata that is broken says nothing.
  int orientation() const;
};

// Turns RGBA to RGB in place.
void lay_on_white(std::uint8_t* pixels, int count);

// Whether `call` returned, rather than jumping to `target`, as libjpeg and libpng do on an error.
// It must hold nothing that has a destructor.
template <class Call>
bool returns(std::jmp_buf& target, const Call& call) {
  if (setjmp(target) != 0) return false;
  call();
  return true;
}

}  // namespace plait::image
