// The kernels' vocabulary in CUDA. See gpu/kernels/README.md.
//
// A kernel's text becomes the body of a struct template that derives from Thread, and whose
// arguments are the constants of a variant. Each thread makes one, which inlining then dissolves.
#pragma once
#include "backend/cuda/arguments.h"
#include "backend/cuda/built_ins.cuh"
#include "backend/cuda/fragments.cuh"

#define IS_CUDA 1
#define IS_WEBGPU 0
#define HAS_SUBGROUPS 1
#define HAS_INTEGER_DOT 1
#define HAS_TENSOR_CORES 1

#define READS(index, type, name) const ReadOnly<type> name{binding<const type>(index)};
#define READ_AT(name, at, offset) name.from(at).from(offset)[0]
#define WRITES(index, type, name) type* const name = binding<type>(index);
#define PARAMETERS(fields) \
  struct Parameters {      \
    fields                 \
  };                       \
  const Parameters p = parameters<Parameters>();
#define CONSTANT(index, name)                                                            \
  const uint name = Nth<index, kVariant...>::value == kAny ? arguments_.constants[index] \
                                                           : Nth<index, kVariant...>::value;
#define SIZE_CONSTANT(index, name)                             \
  static constexpr uint name = Nth<index, kVariant...>::value; \
  static_assert(name != kAny, "Every VARIANT must give " #name);
#define SHARED(type, name, count) \
  struct name##_array { \
    FN type& operator[](uint at) const { RETURN_SHARED(type, count, at); } \
  } name;
#define CONST static constexpr
#define INOUT_ARRAY(type, name, count) type(&name)[count]
#define precise
#define UNROLL_LATER UNROLL
#define PER_THREAD
#define AtomicInt int
#define ATOMIC_LOAD(place) place
#define ATOMIC_STORE(place, x) place = x
#define OPAQUE(bits) bits

#define THREAD thread_
#define GROUP_X blockIdx.x
#define GROUP_Y blockIdx.y
#define GROUP_Z blockIdx.z

#define ENTRY_WITH_BOUNDS(entry, threads, blocks, ...) \
  extern "C" __global__ void __launch_bounds__(threads, blocks) entry(const Arguments arguments) { \
    CHECK_THREADS(threads); \
    Kernel<__VA_ARGS__> kernel(arguments); \
    kernel.main(); \
  }
#define KERNEL_ENTRY(entry, ...)                                                               \
  ENTRY_WITH_BOUNDS(entry, kGroupThreads, (blocks_per_core<Kernel<__VA_ARGS__>>(__VA_ARGS__)), \
                    __VA_ARGS__)
#define NATIVE_ENTRY(entry, ...) \
  ENTRY_WITH_BOUNDS(entry, (Kernel<__VA_ARGS__>::kBlockThreads), (Kernel<__VA_ARGS__>::kBlocksPerCore), __VA_ARGS__)

namespace plait::backend::cuda {

constexpr uint kGroupThreads = 128;

// Unless it is told how few blocks on a core will do, ptxas spills registers to fit more. A variant
// that reads its first constant at run time, such as the weights' format, needs more of them.
template <class Kernel, class... Constants>
constexpr int blocks_per_core(uint first, Constants... /*rest*/) {
  return first == kAny ? 2 : Kernel::kBlocksPerCore;
}

template <uint index, uint... values>
struct Nth {
  static constexpr uint value = kAny;
};
template <uint index, uint first, uint... rest>
struct Nth<index, first, rest...> {
  static constexpr uint value = index == 0 ? first : Nth<index - 1, rest...>::value;
};

template <class T>
struct ReadOnly {
  const T* start;

  FN ReadOnly from(int at) const { return {start + at}; }

  FN T operator[](uint at) const {
    if constexpr (alignof(T) == 16 && sizeof(T) == 16) {
      return bit_cast<T>(__ldg(reinterpret_cast<const uint4*>(start + at)));
    } else if constexpr (alignof(T) == 8 && sizeof(T) == 8) {
      return bit_cast<T>(__ldg(reinterpret_cast<const uint2*>(start + at)));
    } else if constexpr (sizeof(T) == 4) {
      return bit_cast<T>(__ldg(reinterpret_cast<const uint*>(start + at)));
    } else {
      return start[at];
    }
  }
};

struct Thread {
  CONST int kBlocksPerCore = 3;  // A kernel may define its own.

  FN explicit Thread(const Arguments& arguments) : arguments_(arguments) {}

  template <class T>
  FN T* binding(uint index) const {
    T* const start = reinterpret_cast<T*>(arguments_.bindings[index]);
    ASSUME_GLOBAL(start);
    return start;
  }

  template <class Fields>
  FN Fields parameters() const {
    struct Words {
      uint all[sizeof(Fields) / 4];
    } words;
    UNROLL for (uint at = 0; at < sizeof(Fields) / 4; ++at) words.all[at] =
        arguments_.parameters[at];
    return bit_cast<Fields>(words);
  }

  const Arguments& arguments_;
  uint thread_ = threadIdx.x;
};

}  // namespace plait::backend::cuda
