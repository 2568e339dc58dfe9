#include "backend/vulkan/spirv.h"

#include <cstring>
#include <set>

#include "base/error.h"

namespace plait::backend::vulkan {

// glslang turns `precise` into NoContraction on operators, but never on a call of fma(). A driver
// may then round a bare Fma once in one kernel and twice in another, as RADV does for Navi 10.
std::vector<std::uint32_t> words_for_driver(const Spirv& spirv) {
  // These numbers are from the specifications of SPIR-V and of GLSL.std.450.
  constexpr size_t kHeaderWords = 5;
  constexpr std::uint32_t kOpExtInstImport = 11;
  constexpr std::uint32_t kOpExtInst = 12;
  constexpr std::uint32_t kOpDecorate = 71;
  constexpr std::uint32_t kNoContraction = 42;
  constexpr std::uint32_t kFma = 50;

  std::vector<std::uint32_t> words(spirv.code.size() / sizeof(std::uint32_t));
  std::memcpy(words.data(), spirv.code.data(), spirv.code.size());
  std::uint32_t glsl_set = 0;
  size_t annotations_at = 0;
  std::set<std::uint32_t> decorated;
  std::vector<std::uint32_t> added;
  // An instruction's first word holds its length and its opcode. Decorations precede functions.
  for (size_t at = kHeaderWords; at < words.size(); at += words[at] >> 16) {
    const std::uint32_t opcode = words[at] & 0xFFFF;
    if (opcode == kOpExtInstImport) {
      if (spirv.code.substr(4 * (at + 2)).starts_with("GLSL.std.450")) glsl_set = words[at + 1];
    } else if (opcode == kOpDecorate) {
      annotations_at = at;
      if (words[at + 2] == kNoContraction) decorated.insert(words[at + 1]);
    } else if (opcode == kOpExtInst && words[at + 3] == glsl_set && words[at + 4] == kFma &&
               !decorated.contains(words[at + 2])) {
      added.insert(added.end(), {3 << 16 | kOpDecorate, words[at + 2], kNoContraction});
    }
  }
  PLAIT_CHECK(annotations_at > 0);  // Every kernel has a binding, which is decorated.
  words.insert(words.begin() + static_cast<std::ptrdiff_t>(annotations_at), added.begin(),
               added.end());
  return words;
}

}  // namespace plait::backend::vulkan
