// The types and functions of GLSL that kernels may use, in CUDA.
#pragma once

#define FN __device__ __forceinline__

// Tests compile the kernels for the CPU, and bring their own versions of these and of CUDA's.
#ifdef __CUDACC__
#include "backend/cuda/ptx.cuh"
#endif

namespace plait::backend::cuda {

using uint = unsigned;

template <class To, class From>
FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T, int size>
struct Vector;

template <class T>
struct alignas(8) Vector<T, 2> {
  T x, y;

  Vector() = default;
  FN explicit Vector(T all) : x(all), y(all) {}
  FN Vector(T first, T second) : x(first), y(second) {}
  template <class U>
  FN explicit Vector(Vector<U, 2> other) : x(T(other.x)), y(T(other.y)) {}

  FN T& operator[](uint at) { return at == 0 ? x : y; }
  FN T operator[](uint at) const { return at == 0 ? x : y; }
};

template <class T>
struct alignas(16) Vector<T, 4> {
  T x, y, z, w;

  Vector() = default;
  FN explicit Vector(T all) : x(all), y(all), z(all), w(all) {}
  FN Vector(T first, T second, T third, T fourth) : x(first), y(second), z(third), w(fourth) {}
  FN Vector(Vector<T, 2> low, Vector<T, 2> high) : x(low.x), y(low.y), z(high.x), w(high.y) {}
  template <class U>
  FN explicit Vector(Vector<U, 4> other)
      : x(T(other.x)), y(T(other.y)), z(T(other.z)), w(T(other.w)) {}

  FN T& operator[](uint at) { return at == 0 ? x : at == 1 ? y : at == 2 ? z : w; }
  FN T operator[](uint at) const { return at == 0 ? x : at == 1 ? y : at == 2 ? z : w; }
};

using vec2 = Vector<float, 2>;
using vec4 = Vector<float, 4>;
using uvec2 = Vector<uint, 2>;
using uvec4 = Vector<uint, 4>;

// Applies `operation` to the vectors' first elements, to their second, and so on.
template <int size, class Operation, class... T>
FN auto each(Operation operation, Vector<T, size>... vectors) {
  using Result = Vector<decltype(operation(vectors.x...)), size>;
  if constexpr (size == 2) {
    return Result(operation(vectors.x...), operation(vectors.y...));
  } else {
    return Result(operation(vectors.x...), operation(vectors.y...), operation(vectors.z...),
                  operation(vectors.w...));
  }
}

#define PLAIT_OPERATOR(sign)                                                     \
  template <class T, class U, int size>                                          \
  FN Vector<T, size> operator sign(Vector<T, size> a, Vector<U, size> b) {       \
    return each<size>([](T left, U right) { return T(left sign right); }, a, b); \
  }                                                                              \
  template <class T, class U, int size>                                          \
  FN Vector<T, size> operator sign(Vector<T, size> a, U b) {                     \
    return a sign Vector<U, size>(b);                                            \
  }                                                                              \
  template <class T, class U, int size>                                          \
  FN Vector<T, size> operator sign(U a, Vector<T, size> b) {                     \
    return Vector<T, size>(T(a)) sign b;                                         \
  }                                                                              \
  template <class T, class U, int size>                                          \
  FN void operator sign##=(Vector<T, size>& a, U b) {                            \
    a = a sign b;                                                                \
  }
PLAIT_OPERATOR(+)
PLAIT_OPERATOR(-)
PLAIT_OPERATOR(*)
PLAIT_OPERATOR(/)
PLAIT_OPERATOR(&)
PLAIT_OPERATOR(|)
PLAIT_OPERATOR(^)
PLAIT_OPERATOR(<<)
PLAIT_OPERATOR(>>)
#undef PLAIT_OPERATOR

template <class T, int size>
FN Vector<T, size> operator-(Vector<T, size> a) {
  return each<size>([](T x) { return -x; }, a);
}

FN float abs(float x) { return fabsf(x); }
FN int abs(int x) { return x < 0 ? -x : x; }
FN float min(float a, float b) { return fminf(a, b); }
FN int min(int a, int b) { return a < b ? a : b; }
FN uint min(uint a, uint b) { return a < b ? a : b; }
FN float max(float a, float b) { return fmaxf(a, b); }
FN int max(int a, int b) { return a > b ? a : b; }
FN uint max(uint a, uint b) { return a > b ? a : b; }
FN float fma(float a, float b, float c) { return fmaf(a, b, c); }
FN float roundEven(float x) { return rintf(x); }
FN float sqrt(float x) { return sqrtf(x); }
FN float exp(float x) { return expf(x); }
FN float exp2(float x) { return exp2f(x); }
FN float ceil(float x) { return ceilf(x); }
FN float log(float x) { return logf(x); }

FN uint floatBitsToUint(float x) { return bit_cast<uint>(x); }
FN int floatBitsToInt(float x) { return bit_cast<int>(x); }
FN float uintBitsToFloat(uint bits) { return bit_cast<float>(bits); }
FN float intBitsToFloat(int bits) { return bit_cast<float>(bits); }
FN int bitCount(uint bits) { return __popc(bits); }
FN void umulExtended(uint a, uint b, uint& high, uint& low) {
  high = __umulhi(a, b);
  low = a * b;
}
FN int atomicAdd(int& total, int more) { return ::atomicAdd(&total, more); }
FN uint atomicAdd(uint& total, uint more) { return ::atomicAdd(&total, more); }
FN uint atomicAnd(uint& bits, uint mask) { return ::atomicAnd(&bits, mask); }
FN uint atomicOr(uint& bits, uint mask) { return ::atomicOr(&bits, mask); }

FN void barrier() { __syncthreads(); }
FN int dot4(uint a, uint b, int sum) { return __dp4a(int(a), int(b), sum); }
FN float low_half(uint word) { return widen_half(static_cast<unsigned short>(word)); }
FN float high_half(uint word) { return widen_half(static_cast<unsigned short>(word >> 16)); }
FN uint half_bits(float x) { return round_to_half(x); }

template <class T>
FN T subgroup_xor(T x, uint mask) {
  return __shfl_xor_sync(~0u, x, int(mask));
}
template <class T, int size>
FN Vector<T, size> subgroup_xor(Vector<T, size> x, uint mask) {
  return each<size>([mask](T element) { return subgroup_xor(element, mask); }, x);
}

#define PLAIT_FOR_VECTORS(name)                                                                   \
  template <int size, class T, class... More>                                                     \
  FN auto name(Vector<T, size> first, More... more) {                                             \
    return each<size>([](auto... all) { return name(all...); }, first, Vector<T, size>(more)...); \
  }
PLAIT_FOR_VECTORS(abs)
PLAIT_FOR_VECTORS(min)
PLAIT_FOR_VECTORS(max)
PLAIT_FOR_VECTORS(fma)
PLAIT_FOR_VECTORS(roundEven)
PLAIT_FOR_VECTORS(exp)
PLAIT_FOR_VECTORS(floatBitsToUint)
PLAIT_FOR_VECTORS(uintBitsToFloat)
#undef PLAIT_FOR_VECTORS

}  // namespace plait::backend::cuda
