// The kernels' vocabulary in Slang, from which scripts/wgsl.py makes WGSL. See gpu/kernels/README.md.
//
// What depends on the dispatch or the device is left as a call of a function that the WGSL lacks.
// prelude.wgsl and shader.cpp supply those when a pipeline is made.
#define IS_CUDA 0
#define IS_WEBGPU 1
#define HAS_SUBGROUPS 1  // On a device without them, they have one thread.
#define HAS_TENSOR_CORES 0

#define TEXT(words) #words
#define CALLS(function) { __intrinsic_asm TEXT(function); }
#define PURE [__readNone]

typealias vec2 = float2;
typealias vec4 = float4;
typealias uvec2 = uint2;
typealias uvec4 = uint4;

#define READS(index, type, name) \
  PURE type name##_read(uint at) CALLS(read_##index##_##type) \
  struct name##_view { \
    __subscript(uint at) -> type { [ForceInline] get { return name##_read(at); } } \
  }; \
  static const name##_view name = {};
#define READ_AT(name, at, offset) name[(at) + (offset)]
#define WRITES(index, type, name) \
  type name##_read(uint at) CALLS(read_##index##_##type) \
  void name##_write(uint at, type x) CALLS(write_##index##_##type) \
  struct name##_view { \
    __subscript(uint at) -> type { \
      [ForceInline] get { return name##_read(at); } \
      [ForceInline] [nonmutating] set { name##_write(at, newValue); } \
    } \
  }; \
  static const name##_view name = {};
#define PARAMETERS(fields) \
  struct Parameters { fields }; \
  [[vk::binding(8, 0)]] ConstantBuffer<Parameters> p;
#define CONSTANT(index, name) \
  PURE uint name##_value() CALLS(constant_##index) \
  property name : uint { [ForceInline] get { return name##_value(); } }
#define SIZE_CONSTANT(index, name) static const uint name = SIZE_##index;
#define SHARED(type, name, count) groupshared type name[count];
#define CONST static const
#define PER_THREAD static
#define FN
#define precise  // The script pins every float result instead.
#define INOUT_ARRAY(type, name, count) inout type name[count]
// WGSL has no way to ask for unrolling, so Slang does it.
#define UNROLL [ForceUnroll]
#define UNROLL_LATER

static const uint kGroupThreads = 128u;

PURE uint3 group_id() CALLS(group_id)
PURE uint thread_id() CALLS(thread_id)
#define GROUP_X group_id().x
#define GROUP_Y group_id().y
#define GROUP_Z group_id().z
#define THREAD thread_id()

CONSTANT(12, kSubgroupSize)
uint subgroup_xor(uint x, uint mask) CALLS(subgroup_xor)
void barrier() CALLS(workgroupBarrier)

#define AtomicInt Atomic<int>
#define ATOMIC_LOAD(place) place.load()
#define ATOMIC_STORE(place, x) place.store(x)
#define atomicAdd(place, x) place.add(x)
PURE uint OPAQUE(uint bits) CALLS(opaque)

#define floatBitsToUint asuint
#define floatBitsToInt asint
#define uintBitsToFloat asfloat
#define intBitsToFloat asfloat
#define bitCount countbits
PURE float roundEven(float x) CALLS(round)
PURE int dot4(uint a, uint b, int sum) CALLS(dot4)
PURE vec2 halves(uint word) CALLS(unpack2x16float)
[ForceInline] float low_half(uint word) { return halves(word).x; }
[ForceInline] float high_half(uint word) { return halves(word).y; }
#include "gpu/kernels/half_bits.glsl"

void umulExtended(uint a, uint b, out uint high, out uint low) {
  const uint middle = (a >> 16) * (b & 0xFFFFu) + ((a & 0xFFFFu) * (b & 0xFFFFu) >> 16);
  const uint other = (a & 0xFFFFu) * (b >> 16) + (middle & 0xFFFFu);
  high = (a >> 16) * (b >> 16) + (middle >> 16) + (other >> 16);
  low = a * b;
}

#define main kernel_main
