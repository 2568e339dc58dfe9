// A build with neither PLAIT_HUB nor PLAIT_IMAGES has nothing to hash, and no library for it.
#include "base/error.h"
#include "formats/sha.h"

namespace plait::formats {

Sha::Sha(Kind /*kind*/) { fail("This build has no SHA: PLAIT_HUB and PLAIT_IMAGES were off."); }
void Sha::add(std::span<const std::byte> /*bytes*/) {}
std::vector<unsigned char> Sha::finish() { return {}; }

}  // namespace plait::formats
