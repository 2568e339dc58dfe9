// MinGW's fma() and fmaf() round more than once, which would change logits. These replace them.
#include <cmath>
#include <cstdint>

#if defined(__x86_64__) && defined(__MINGW32__)

#include "base/windows/fused.h"

namespace plait {
namespace {

[[gnu::target("fma")]] float fuse_in_hardware(float a, float b, float c) {
  asm("vfmadd231ss %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

[[gnu::target("fma")]] double fuse_in_hardware(double a, double b, double c) {
  asm("vfmadd231sd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

}  // namespace
}  // namespace plait

extern "C" float fmaf(float a, float b, float c) {
  if (__builtin_cpu_supports("fma")) return plait::fuse_in_hardware(a, b, c);
  return plait::fuse_in_software<double, std::uint64_t>(a, b, c);
}

extern "C" double fma(double a, double b, double c) {
  if (__builtin_cpu_supports("fma")) return plait::fuse_in_hardware(a, b, c);
  return plait::fuse_in_software<__float128, unsigned __int128>(a, b, c);
}

#endif
