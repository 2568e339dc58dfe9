// What WebAssembly lacks, for the code that takes another way there.
#pragma once

namespace plait {

#ifdef __EMSCRIPTEN__
inline constexpr bool kIsWeb = true;
#else
inline constexpr bool kIsWeb = false;
#endif

inline constexpr bool kHasHelperThreads = !kIsWeb;  // If not, only a ThreadPool may start any.
inline constexpr bool kCanMapFiles = !kIsWeb;
inline constexpr bool kCanWriteFiles = !kIsWeb;
inline constexpr bool kTakesImages = !kIsWeb;
// If not, arenas come from the heap, and a large one may not fit between its other blocks.
inline constexpr bool kHasVirtualMemory = !kIsWeb;

}  // namespace plait
