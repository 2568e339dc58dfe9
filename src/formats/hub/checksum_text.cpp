// The parts of checksum.h that need no library of hashes.
#include "formats/hub/checksum.h"

namespace plait::formats::hub {
namespace {

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

}  // namespace

bool is_sha1(std::string_view text) { return is_hex(text, 40); }

bool is_checksum(std::string_view text) { return is_sha1(text) || is_hex(text, 64); }

}  // namespace plait::formats::hub
