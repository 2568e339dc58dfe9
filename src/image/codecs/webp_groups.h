// A lossless WebP stream has Huffman tables for each of up to 65,536 groups, at a few bits of the
// file each. libwebp neither tells nor limits how many, so this reads just far enough to count
// them.
#pragma once
#include <string_view>

#include "image/bitmap.h"

namespace plait::image {

// `stream` starts with the transforms, as in RFC 9649.
int count_webp_groups(std::string_view stream, Size size);

}  // namespace plait::image
