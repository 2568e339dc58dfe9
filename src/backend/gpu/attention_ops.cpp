// The dispatches of attention: prepare_attention, flash attention, and merge_attention.
#include <algorithm>
#include <numbers>

#include "backend/arithmetic.h"
#include "backend/gpu/chunk_recorder.h"

namespace plait::backend::gpu {
namespace {

constexpr int kKvPanelSize = kPanelStrips * kStripSize;
constexpr float kLog2E = std::numbers::log2e_v<float>;  // The softmax is in base 2.

enum class AttentionKernel { floats, tensor_cores, native };

// Their bits differ, so the batch has no say in this.
AttentionKernel kernel_for(const ChunkRecorder& chunk) {
  const DeviceInfo& info = chunk.space.queue.device().info();
  const int bits = chunk.space.plan.cache_bits;
  if (has_native_attention(info, bits)) return AttentionKernel::native;
  return info.has_half_fragments && bits == 16 ? AttentionKernel::tensor_cores
                                               : AttentionKernel::floats;
}

AttentionHeads heads_of(const ChunkRecorder& chunk, const program::Attention& op,
                        const Pool::Part& part) {
  return {.count = op.shape.heads,
          .per_key = op.shape.heads / op.shape.kv_heads,
          .key_size = op.shape.head_size,
          .value_size = op.shape.head_size,
          .chunk_rows = chunk.stage.plan.chunk_rows,
          .cache_group = op.cache_group,
          .first_key_head = part.first_unit,
          .key_heads = part.units,
          .head_vectors = static_cast<int>(part.unit_bytes / kVectorBytes)};
}

int mask_of(const ExecutorPlan& plan, const program::Attention::Shape& shape) {
  return static_cast<int>(std::ranges::find(plan.masks, MaskKind{shape.window, shape.causal}) -
                          plan.masks.begin());
}

enum class Prepared { all, keys_and_values, queries };

void record_preparation(ChunkRecorder& chunk, const FusedAttention& fused, Prepared which) {
  const program::Attention& op = fused.op;
  const ExecutorPlan& plan = chunk.space.plan;
  const auto source = [&](const program::Norm* norm, program::ValueId id) {
    return chunk.value(norm != nullptr ? norm->in : id);
  };
  const auto gain = [&](const program::Norm* norm) {
    return norm != nullptr ? chunk.vector(norm->gain) : chunk.table();
  };
  const auto epsilon = [](const program::Norm* norm) {
    return norm != nullptr ? norm->epsilon : -1;
  };
  for (const Pool::Part& part : chunk.space.pages.parts(op.cache_slot)) {
    const AttentionHeads heads = heads_of(chunk, op, part);
    const int first = which == Prepared::queries ? kFirstQueryMember : 0;
    const int end = kFirstQueryMember + (which == Prepared::keys_and_values ? 0 : heads.per_key);
    const PrepareParameters fields{
        .heads = heads,
        .first_member = first,
        .members = end - first,
        .query_stride = chunk.stride(op.query),
        .key_stride = chunk.stride(op.key),
        .value_stride = chunk.stride(op.value),
        .query_epsilon = epsilon(fused.query_norm),
        .key_epsilon = epsilon(fused.key_norm),
        .rope = op.rope,
        .rope_pairs = static_cast<int>(chunk.program().ropes[op.rope].frequencies.size()),
        .rotation_words = plan.rotation_words,
        .hadamard_size = plan.cache_bits == 8 ? hadamard_size(heads.key_size) : 1,
        .scale = op.shape.scale * kLog2E,
        .query_bits = kernel_for(chunk) == AttentionKernel::floats ? 32 : 16};
    // These are the variants of kernels/prepare_attention.comp.
    const int size = std::max(heads.key_size, heads.value_size);
    const int lanes = size <= 128 ? 32 : (size <= 256 ? 64 : 128);
    chunk.writer.add({.kernel = "prepare_attention",
                      .constants = {static_cast<std::uint32_t>(plan.cache_bits),
                                    static_cast<std::uint32_t>(lanes), size <= 256 ? 4U : 8U},
                      .reads = {chunk.table(), source(fused.query_norm, op.query),
                                source(fused.key_norm, op.key), chunk.value(op.value),
                                gain(fused.query_norm), gain(fused.key_norm)},
                      .writes = {whole(*part.buffer), chunk.space.scratch(Scratch::queries)},
                      .parameters = parameters_of(fields),
                      .groups = {ceil_div(part.units * fields.members * lanes, kGroupThreads),
                                 chunk.shape.rows, 1}});
  }
}

// If every item has one split, all take equally long. Just enough blocks to fill the GPU then share
// them, and none is launched only to find itself past the last item.
void make_native(const ChunkRecorder& chunk, const AttentionHeads& heads, Launch& launch) {
  const DeviceInfo& info = chunk.space.queue.device().info();
  const int bits = chunk.space.plan.cache_bits;
  const int panels = ceil_div(std::max(heads.key_size, heads.value_size), kKvPanelSize);
  const bool merges = chunk.shape.has_long_items;
  launch.kernel = "flash_attention_native";
  launch.constants.push_back(merges && panels <= kMaxHeldPanels ? panels : 0);
  launch.shared_bytes =
      kAttentionStages * kSplitTokens * (kKvPanelSize * bits / 8 + (bits == 8 ? 8 : 0));

  const int tiles = ceil_div(launch.groups[2] * kTileQueries, kNativeTileQueries);
  const int resident =
      info.cores * std::min(kDecodeBlocksPerCore, info.max_shared_bytes / launch.shared_bytes);
  const int at_once = merges ? kMaxGroups : std::max(resident / (heads.key_heads * tiles), 1);
  launch.groups = {heads.key_heads, std::min(launch.groups[0], at_once), tiles};
}

void record_flash_attention(ChunkRecorder& chunk, const program::Attention& op,
                            const Pool::Part& part, int round) {
  const ExecutorPlan& plan = chunk.space.plan;
  const AttentionParameters fields{.heads = heads_of(chunk, op, part),
                                   .score_cap = op.shape.score_cap * kLog2E,
                                   .window = op.shape.window,
                                   .is_causal = op.shape.causal,
                                   .mask = mask_of(plan, op.shape),
                                   .first_split = round * kRoundSplits};
  const AttentionHeads& heads = fields.heads;
  const int item_rows = std::min(chunk.shape.rows, plan.tile_rows);
  const int slots = chunk.stage.plan.attention_slots;
  // The first round also has all the splits that run in parallel.
  const int splits = chunk.shape.rows * kRoundSplits +
                     (round == 0 ? std::min(chunk.shape.items * item_rows, slots) : 0);
  const AttentionKernel kernel = kernel_for(chunk);
  // In floats, each of attention's two products is taken to be four times as slow as a GEMM's.
  const double cost = kernel == AttentionKernel::native ? 1 : 4;
  Launch launch{
      .kernel =
          kernel == AttentionKernel::floats ? "flash_attention" : "flash_attention_tensor_cores",
      .constants = {static_cast<std::uint32_t>(plan.cache_bits)},
      .reads = {chunk.table(), chunk.space.scratch(Scratch::queries), whole(*part.buffer)},
      .writes = {chunk.space.scratch(Scratch::slots)},
      .parameters = parameters_of(fields),
      .groups = {std::min(chunk.shape.items, slots), part.units,
                 ceil_div(item_rows * heads.per_key, kTileQueries)},
      .multiply_adds = cost * part.units * heads.per_key * (heads.key_size + heads.value_size) *
                       kSplitTokens * splits};
  if (kernel == AttentionKernel::native) make_native(chunk, heads, launch);
  chunk.writer.add(std::move(launch));
}

void record_merge(ChunkRecorder& chunk, const FusedAttention& fused) {
  const program::Attention& op = fused.op;
  const bool quantizes =
      !fused.later.empty() && quantized_input(chunk.program(), fused.later.front()) == op.out;
  if (quantizes) chunk.quantized = {op.out};
  const MergeParameters fields{
      .heads = heads_of(chunk, op, chunk.space.pages.parts(op.cache_slot)[0]),
      .mask = mask_of(chunk.space.plan, op.shape),
      .has_sinks = op.sinks.has_value(),
      .stride = chunk.stride(op.out),
      .quant_pitch = quantizes ? chunk.shape.rows : 0};
  chunk.writer.add(
      {.kernel = "merge_attention",
       .reads = {chunk.table(), chunk.space.scratch(Scratch::slots), chunk.vector(op.sinks)},
       .writes = {chunk.value(op.out), chunk.quants()},
       .parameters = parameters_of(fields),
       .groups = {ceil_div(fields.stride, kGroupThreads), chunk.shape.rows, 1}});
}

int count_uses(const program::Program& program, std::span<const program::Op> ops,
               program::ValueId id) {
  auto uses = std::ranges::count(program.carried, id) +
              std::ranges::count(program.outputs, id, &program::Output::value);
  for (const program::Op& op : ops) uses += std::ranges::count(program::inputs_of(op), id);
  return static_cast<int>(uses);
}

}  // namespace

// Only norms that come right before the op are fused, since any other op in between might be given
// the memory of their inputs.
std::optional<FusedAttention> fuse_attention(const program::Program& program,
                                             std::span<const program::Op> ops) {
  const auto end = std::ranges::find_if_not(
      ops, [](const program::Op& op) { return std::holds_alternative<program::Norm>(op); });
  const auto* attention = end != ops.end() ? std::get_if<program::Attention>(&*end) : nullptr;
  if (attention == nullptr) return std::nullopt;
  FusedAttention fused{.op = *attention, .later = {end + 1, ops.end()}};
  for (const program::Op& op : std::span(ops.begin(), end)) {
    const auto& norm = std::get<program::Norm>(op);
    if (norm.kind != program::Norm::Kind::rms || norm.bias ||
        program[norm.gain].columns != attention->shape.head_size ||
        (norm.out != attention->query && norm.out != attention->key) ||
        count_uses(program, ops, norm.out) != 1) {
      return std::nullopt;
    }
    (norm.out == attention->query ? fused.query_norm : fused.key_norm) = &norm;
  }
  return fused;
}

// Every chunk must store its keys and values before any attends, and the scratch holds the queries
// of one chunk.
void record_attention(std::span<ChunkRecorder> chunks, const FusedAttention& fused) {
  const program::Attention& op = fused.op;
  for (ChunkRecorder& chunk : chunks) {
    record_preparation(chunk, fused, chunk.chunk == 0 ? Prepared::all : Prepared::keys_and_values);
  }
  for (ChunkRecorder& chunk : chunks) {
    if (chunk.chunk > 0) record_preparation(chunk, fused, Prepared::queries);
    int rounds = chunk.shape.rounds;
    if (op.shape.window > 0 && op.shape.causal) {
      rounds = std::min(rounds, ceil_div(op.shape.window / kSplitTokens + 3, kRoundSplits));
    }
    for (int round = 0; round < rounds; ++round) {
      for (const Pool::Part& part : chunk.space.pages.parts(op.cache_slot))
        record_flash_attention(chunk, op, part, round);
    }
    record_merge(chunk, fused);
  }
}

}  // namespace plait::backend::gpu
