// The kernels' vocabulary in GLSL. See gpu/kernels/README.md. FEATURES is a gpu::Features.
#extension GL_EXT_control_flow_attributes : require

#define IS_CUDA 0
#define IS_WEBGPU 0
#define HAS_SUBGROUPS (FEATURES >= 1)
#define HAS_INTEGER_DOT (FEATURES >= 2)
#define HAS_TENSOR_CORES (FEATURES >= 3)

#if HAS_SUBGROUPS
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if HAS_INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#if HAS_TENSOR_CORES
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif

#define READS(index, type, name) \
  layout(std430, binding = index) readonly buffer name##_block { type name[]; };
#define READ_AT(name, at, offset) name[(at) + (offset)]
#define WRITES(index, type, name) \
  layout(std430, binding = index) buffer name##_block { type name[]; };
#define PARAMETERS(fields) layout(push_constant) uniform Parameters { fields } p;
#define CONSTANT(index, name) layout(constant_id = index) const uint name = 1u;
#define SIZE_CONSTANT(index, name) CONSTANT(index, name)
#define SHARED(type, name, count) shared type name[count];
#define CONST const
#define FN
#define INOUT_ARRAY(type, name, count) inout type name[count]
#define UNROLL [[unroll]]
#define UNROLL_LATER UNROLL
#define PER_THREAD
#define AtomicInt int
#define ATOMIC_LOAD(place) place
#define ATOMIC_STORE(place, x) place = x
#define OPAQUE(bits) bits

const uint kGroupThreads = 128u;
layout(local_size_x = 128) in;

#define GROUP_X gl_WorkGroupID.x
#define GROUP_Y gl_WorkGroupID.y
#define GROUP_Z gl_WorkGroupID.z

#if HAS_SUBGROUPS
CONSTANT(12, kSubgroupSize)
// Nothing says which invocations form a subgroup, so threads are numbered by subgroup.
#define THREAD (gl_SubgroupID * kSubgroupSize + gl_SubgroupInvocationID)
#define subgroup_xor subgroupShuffleXor
#else
#define THREAD gl_LocalInvocationIndex
#endif

#if HAS_INTEGER_DOT
// OpSDot on packed bytes. Compilers have had a name for it only since 2025.
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019],
                  id = 4450) int packed_dot(uint a, uint b, spirv_literal int format);
int dot4(uint a, uint b, int sum) { return sum + packed_dot(a, b, 0); }
#else
ivec4 signed_bytes(uint word) { return ivec4(uvec4(word) << uvec4(24u, 16u, 8u, 0u)) >> 24; }
int dot4(uint a, uint b, int sum) {
  const ivec4 products = signed_bytes(a) * signed_bytes(b);
  return sum + products.x + products.y + products.z + products.w;
}
#endif

float low_half(uint word) { return unpackHalf2x16(word).x; }
float high_half(uint word) { return unpackHalf2x16(word).y; }

#include "gpu/kernels/half_bits.glsl"

#if HAS_TENSOR_CORES
layout(constant_id = 13) const int kFragmentRows = 16;
layout(constant_id = 14) const int kFragmentColumns = 16;
layout(constant_id = 15) const int kFragmentDepth = 16;

#define LeftFragment coopmat<int8_t, gl_ScopeSubgroup, kFragmentRows, kFragmentDepth, gl_MatrixUseA>
#define RightFragment \
  coopmat<int8_t, gl_ScopeSubgroup, kFragmentDepth, kFragmentColumns, gl_MatrixUseB>
#define SumFragment \
  coopmat<int, gl_ScopeSubgroup, kFragmentRows, kFragmentColumns, gl_MatrixUseAccumulator>

#define BY_ROWS gl_CooperativeMatrixLayoutRowMajor
#define BY_COLUMNS gl_CooperativeMatrixLayoutColumnMajor
#define LOAD_LEFT(fragment, words, at) coopMatLoad(fragment, words, uint(at), 8u, BY_ROWS)
#define LOAD_RIGHT(fragment, words, at) coopMatLoad(fragment, words, uint(at), 8u, BY_COLUMNS)
#define LOAD_FOR_ROWS(fragment, words, at) coopMatLoad(fragment, words, uint(at), 0u, BY_COLUMNS)
#define LOAD_FOR_COLUMNS(fragment, words, at) coopMatLoad(fragment, words, uint(at), 0u, BY_ROWS)
#define STORE_SUMS(fragment, words, at, stride) \
  coopMatStore(fragment, words, uint(at), uint(stride), BY_ROWS)
#define multiply_fragments coopMatMulAdd

// A kernel that uses these needs DeviceInfo::has_half_fragments.
layout(constant_id = 16) const int kHalfRows = 16;
layout(constant_id = 17) const int kHalfColumns = 16;
layout(constant_id = 18) const int kHalfDepth = 16;

#define LeftHalves coopmat<float16_t, gl_ScopeSubgroup, kHalfRows, kHalfDepth, gl_MatrixUseA>
#define RightHalves coopmat<float16_t, gl_ScopeSubgroup, kHalfDepth, kHalfColumns, gl_MatrixUseB>
#define FloatSums coopmat<float, gl_ScopeSubgroup, kHalfRows, kHalfColumns, gl_MatrixUseAccumulator>
#define LOAD_BY_ROWS(fragment, array, at, stride) \
  coopMatLoad(fragment, array, uint(at), uint(stride), BY_ROWS)
#define LOAD_BY_COLUMNS(fragment, array, at, stride) \
  coopMatLoad(fragment, array, uint(at), uint(stride), BY_COLUMNS)
#endif
