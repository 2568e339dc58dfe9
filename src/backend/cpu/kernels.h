// The kernels that each instruction set provides. They run on one thread and know no programs.
#pragma once
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "backend/arithmetic.h"
#include "backend/backend.h"
#include "backend/positions.h"
#include "program/ops.h"
#include "program/weight_format.h"

namespace plait::backend::cpu {

// What quantized activations need to know of the weights that they will meet.
struct ActivationForm {
  int groups;
  int zero_point;  // 0 means that the weights have an offset.

  constexpr explicit ActivationForm(const program::WeightFormat& format)
      : groups(format.groups()), zero_point(format.zero_point()) {}
  bool operator==(const ActivationForm&) const = default;
};

// A block of 32 activations of one token, quantized in one form.
struct ActivationBlock {
  std::array<std::int8_t, program::kBlockColumns> quants;
  float scale;
  // This is the term that depends only on the sum of the quants, for the block or for each half. If
  // the weights have no offset, it is the integer that the dot products start from, which cancels
  // the zero point. Otherwise it is a float that multiplies the offset.
  union Correction {
    std::int32_t integer;
    float real;
  };
  std::array<Correction, 2> corrections;
};

// One call of the matmul kernel: consecutive panels times some tokens.
struct PanelMatMul {
  const program::WeightFormat* format;
  const std::byte* first_panel;
  int panels;
  int columns;                    // This includes the padding.
  int tokens;                     // There are at most kChunkTokens.
  const ActivationBlock* blocks;  // Integer formats read this, as [block][token].
  const float* floats;            // Float formats read this, as [token][column].
  float* sums;                    // The result goes here, as [panel][token][row].
  bool side_by_side = false;      // Whether several panels are read at once, or one after another.
};

// The fused epilogue of a MatMul part, for the same panels. Any pointer but `sums` and `out` may be
// null.
struct PanelEpilogue {
  int panels;
  int tokens;
  const float* sums;
  const float* bias;
  program::Activation activation;
  const float* factor_sums;
  const float* factor_bias;
  const float* residual;
  float* out;
  int stride;  // It applies to `residual` and `out`.
};

// One half of a LoRA update, for some panels of one factor and the rows that have its adapter. A
// shrinks a wide row to a float for each rank. B expands those, and adds them to a wide row.
struct LowRankProduct {
  const std::byte* first_panel;
  std::int64_t panel_bytes;
  int panels;
  int bits;
  int rank;
  std::ptrdiff_t prefetch_bytes;  // The kernel prefetches this far from where it reads.
  std::span<const int> rows;
  float* wide;  // It starts with `first_row`, at the first panel's columns.
  int first_row;
  std::ptrdiff_t wide_stride;
  std::ptrdiff_t wide_panel_stride;
  float* shrunk;  // It starts with row 0.
  std::ptrdiff_t shrunk_stride;

  float* wide_at(int index, int panel) const {
    return wide + (rows[index] - first_row) * wide_stride + panel * wide_panel_stride;
  }
  float* shrunk_at(int index) const { return shrunk + rows[index] * shrunk_stride; }
};

inline constexpr int kMaxHeadSize = 1024;  // A query and its latent query count as one head.
// The stride is no power of two, so that neighbouring queries fall in different cache sets.
inline constexpr int kQueryStride = kMaxHeadSize + 16;

// One KV head's part of a page, for one layer: keys as [dimension][token], so that SIMD lanes are
// positions, then values as [token][dimension].
//
// At q8, both are padded to their strides and kept in quads like 8-bit weights: keys as [dimension
// / 4][token][4], then values as [token / 4][dimension][4]. Each token's key scale follows, and
// then each token's value scale, as half floats.
struct HeadLayout {
  int key_size;
  int value_size;
  CacheType type;

  int element_bytes() const { return type == CacheType::q8 ? 1 : type == CacheType::f16 ? 2 : 4; }
  int key_stride() const {
    return type == CacheType::q8 ? round_up(key_size, kSumLanes) : key_size;
  }
  int value_stride() const { return round_up(value_size, kSumLanes); }
  // These three count bytes.
  int values_at() const { return kPageTokens * key_stride() * element_bytes(); }
  int scales_at() const { return values_at() + kPageTokens * value_stride() * element_bytes(); }
  int bytes() const { return scales_at() + (type == CacheType::q8 ? 2 * kPageTokens * 2 : 0); }

  // In latent attention, the latent query starts this many floats into a query. A page's values are
  // scored from a copy that is laid out as keys are, and takes this many bytes.
  int latent_query_at() const { return round_up(key_size, program::kBlockColumns); }
  int transposed_bytes() const {
    return kPageTokens * round_up(value_size, program::kBlockColumns) * element_bytes();
  }

  // The state of an online softmax is the weighted sum of values, the max score and the total
  // weight.
  int state_floats() const { return value_stride() + kSumLanes; }
  int max_at() const { return value_stride(); }
  int total_at() const { return value_stride() + 1; }
};

struct Range {
  int first;
  int end;
};

using SplitPages = std::array<const std::byte*, kSplitPages>;

// One call of the attention kernel: some queries against one KV split.
struct SplitAttention {
  HeadLayout layout;
  SplitPages pages;  // All can be read. Those that no query sees may hold anything finite.
  std::span<const std::byte* const> upcoming;  // The kernel prefetches these pages.
  std::span<const Range> visible;              // Each query's range counts from the split's start.
  // They are rotated and scaled, and lie kQueryStride apart.
  const float* queries;
  float* states;        // The split is merged into each query's state.
  float score_cap;      // 0 means no cap.
  const float* biases;  // Unless it is null, it is added to the scores, as [query][position].
  std::byte*
      transposed;  // Room for a split's transposed values. It is null unless they are scored.
};

inline constexpr int kFilterColumns = 128;  // One call convolves at most this many.

// One value head's tokens within one block of 16 positions.
struct RecurrenceBlock {
  const program::LinearAttention& op;
  Range tokens;  // They count from the block's start. The rows below start with the first of them.
  Rows queries;
  Rows keys;
  Rows values;
  Rows dts;  // This and `betas` have a width of 0 if the op has none.
  Rows betas;
  Rows out;
  const float* a_log;
  const float* bonus;
  float* state;
  float* next_state;  // It is written if the tokens end the block, and may be `state`.
  bool is_cold;       // The state is unlikely to be in the processor's cache.
};

// One block of a panel, to round with error feedback (calibration/rounding.h). Matrices are
// [column][row], and the columns are taken from the last to the first.
struct BlockRounding {
  static constexpr int kScalesAtOnce = 4;

  const float* weights;
  const float* corrections;  // What the errors of earlier blocks add to each weight.
  const float* feedback;     // [column][later column]: the share of that one's error that it gets.
  const float* importance;   // What a squared error costs in each column.
  // Each row's scale is a multiple of its unit that fits a byte or, if this is null, a half float.
  const float* units;
  std::span<const float> levels;  // They ascend.
  // Each gives a scale to try, which takes the largest weight to it. They come kScalesAtOnce at a
  // time.
  std::span<const float> reaches;
  float* scales;  // These two get the result: a scale for each row, and a level for each weight.
  float* chosen;
};

struct Kernels {
  // Rows are whole blocks, padded with zeros.
  void (*normalize)(const program::Norm& norm, std::span<const float> in, const float* gain,
                    const float* bias, float* out);
  void (*activate)(program::Activation activation, std::span<const float> in, float* out);
  void (*combine)(program::Combine::Kind kind, std::span<const float> left, const float* right,
                  float* out);
  void (*scale)(const program::Scale& op, std::span<const float> in, float* out);

  void (*quantize)(const ActivationForm& form, std::span<const float> in, ActivationBlock* out,
                   int out_stride);
  void (*matmul)(const PanelMatMul& job);
  void (*finish)(const PanelEpilogue& epilogue);
  void (*shrink)(const LowRankProduct& job);
  void (*expand)(const LowRankProduct& job);

  // `filters` is [tap][kFilterColumns] and then the bias, and `seen` has a row for each tap.
  void (*convolve)(const float* filters, int taps, const float* seen, int stride,
                   std::span<float> out);
  void (*linear_attention)(const RecurrenceBlock& block);

  void (*rotate)(std::span<const float> head, const Rotation& rotation, float scale, float* out);
  // For a q8 cache, this replaces a query's floats with ActivationBlocks. It first applies the
  // Hadamard transform in runs of `width`.
  void (*quantize_query)(int head_size, int width, float* query);
  void (*store)(const HeadLayout& layout, const float* key, const float* value, std::byte* page,
                int slot);
  void (*attend)(const SplitAttention& split);
  void (*merge)(const HeadLayout& layout, const float* split_state, float* state);

  void (*round_block)(const BlockRounding& block);

  // This measures the roofline. It returns the number of multiply-adds that it did.
  std::int64_t (*multiply_at_peak)(int rounds);
};

// Each is null if this CPU, or this build's architecture, lacks the instructions.
const Kernels* avx512_kernels();
const Kernels* avx_vnni_kernels();
const Kernels* avx2_kernels();
const Kernels* neon_i8mm_kernels();
const Kernels* neon_dot_kernels();
const Kernels* neon_kernels();
const Kernels* wasm_relaxed_fma_kernels();
const Kernels* wasm_relaxed_kernels();
const Kernels* wasm_simd128_kernels();
const Kernels* portable_kernels();

}  // namespace plait::backend::cpu
