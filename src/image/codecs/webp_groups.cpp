#include "image/codecs/webp_groups.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/types.h"
#include "image/codecs/common.h"

namespace plait::image {
namespace {

[[noreturn]] void refuse_webp_stream() { refuse_corrupt(Format::kWebp, "its header is invalid"); }

class BitReader {
 public:
  explicit BitReader(std::string_view bytes) : bytes_(bytes) {}

  std::uint64_t position() const { return position_; }

  int read(int count) {
    int value = 0;
    for (int bit = 0; bit < count; ++bit, ++position_) {
      if (position_ / 8 >= bytes_.size()) refuse_webp_stream();
      value |= (bytes_[static_cast<size_t>(position_ / 8)] >> position_ % 8 & 1) << bit;
    }
    return value;
  }

 private:
  std::string_view bytes_;
  std::uint64_t position_ = 0;
};

// A canonical Huffman code. One that has a single symbol takes no bits.
class HuffmanCode {
 public:
  explicit HuffmanCode(std::span<const int> lengths) {
    for (int length = 1; length < std::ssize(counts_); ++length) {
      for (int symbol = 0; symbol < std::ssize(lengths); ++symbol) {
        if (lengths[symbol] != length) continue;
        symbols_.push_back(symbol);
        ++counts_[length];
      }
    }
  }

  int read(BitReader& bits) const {
    if (symbols_.size() == 1) return symbols_[0];
    int rank = 0;  // Among the codes of this length or longer.
    int shorter = 0;
    for (int length = 1; length < std::ssize(counts_); ++length) {
      rank = 2 * rank + bits.read(1);
      if (rank < counts_[length]) return symbols_[shorter + rank];
      rank -= counts_[length];
      shorter += counts_[length];
    }
    refuse_webp_stream();
  }

 private:
  std::array<int, 16> counts_ = {};
  std::vector<int> symbols_;
};

HuffmanCode read_huffman_code(BitReader& bits, int alphabet) {
  std::vector<int> lengths(std::max(alphabet, 256));
  if (bits.read(1) != 0) {  // One or two symbols, written out.
    const bool has_two = bits.read(1) != 0;
    lengths[bits.read(bits.read(1) != 0 ? 8 : 1)] = 1;
    if (has_two) lengths[bits.read(8)] = 1;
    return HuffmanCode(std::span(lengths).first(alphabet));
  }
  constexpr std::array kOrder = {17, 18, 0, 1, 2, 3, 4, 5, 16, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  std::array<int, kOrder.size()> length_lengths = {};
  for (const int symbol : std::span(kOrder).first(4 + bits.read(4))) {
    length_lengths[symbol] = bits.read(3);
  }
  const HuffmanCode length_code(length_lengths);
  int left = bits.read(1) != 0 ? 2 + bits.read(2 + 2 * bits.read(3)) : alphabet;
  int previous = 8;
  for (int symbol = 0; symbol < alphabet && left > 0; --left) {
    const int code = length_code.read(bits);
    const int repeats = code < 16 ? 1 : code < 18 ? 3 + bits.read(code - 14) : 11 + bits.read(7);
    if (symbol + repeats > alphabet) refuse_webp_stream();
    if (code > 0 && code < 16) previous = code;
    std::fill_n(&lengths[symbol], repeats, code > 0 && code <= 16 ? previous : 0);
    symbol += repeats;
  }
  return HuffmanCode(lengths);
}

int read_copy_number(BitReader& bits, int prefix) {
  if (prefix < 4) return prefix + 1;
  const int extra = prefix / 2 - 1;
  return ((2 + prefix % 2) << extra) + bits.read(extra) + 1;
}

int read_color_cache_size(BitReader& bits) { return bits.read(1) != 0 ? 1 << bits.read(4) : 0; }

// Passes over one of the small images in the header, and gives its largest red * 256 + green.
// Copies and the color cache only repeat earlier pixels, so no pixel is stored.
int scan_subimage(BitReader& bits, std::int64_t pixels) {
  constexpr int kLiterals = 256;
  constexpr int kCopyLengths = 24;
  const int green_alphabet = kLiterals + kCopyLengths + read_color_cache_size(bits);
  const auto next_code = [&](int alphabet) { return read_huffman_code(bits, alphabet); };
  const auto [green, red, blue, alpha, distance] =
      std::array{next_code(green_alphabet), next_code(kLiterals), next_code(kLiterals),
                 next_code(kLiterals), next_code(40)};
  int largest = 0;
  while (pixels-- > 0) {
    const std::uint64_t start = bits.position();
    const int symbol = green.read(bits);
    if (symbol < kLiterals) {
      largest = std::max(largest, red.read(bits) * 256 + symbol);
      blue.read(bits);
      alpha.read(bits);
    } else if (symbol < kLiterals + kCopyLengths) {
      pixels -= read_copy_number(bits, symbol - kLiterals) - 1;
      read_copy_number(bits, distance.read(bits));
    }
    if (bits.position() == start) break;  // All the rest are the same.
  }
  return largest;
}

int scan_block_image(BitReader& bits, Size size) {
  const int side = 4 << bits.read(3);
  return scan_subimage(bits, Size{ceil_div(size.width, side), ceil_div(size.height, side)}.area());
}

}  // namespace

int count_webp_groups(std::string_view stream, Size size) {
  constexpr int kSubtractGreen = 2;
  constexpr int kPalette = 3;
  BitReader bits(stream);
  for (int transforms = 1; bits.read(1) != 0; ++transforms) {
    if (transforms > 4) refuse_webp_stream();
    const int transform = bits.read(2);
    if (transform == kPalette) {
      const int colors = bits.read(8) + 1;
      scan_subimage(bits, colors);
      // A few colors are packed several to a pixel.
      size.width = ceil_div(size.width, colors <= 2 ? 8 : colors <= 4 ? 4 : colors <= 16 ? 2 : 1);
    } else if (transform != kSubtractGreen) {
      scan_block_image(bits, size);
    }
  }
  read_color_cache_size(bits);
  return bits.read(1) != 0 ? scan_block_image(bits, size) + 1 : 1;
}

}  // namespace plait::image
