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

std::uint32_t rare_cases_of(const ExecutorPlan& plan, const program::Attention& op) {
  return (op.bias ? kAddsBias : 0) |
         (op.latent_query && plan.cache_bits == 8 ? kScoresQuantizedValues : 0);
}

// Their bits differ, so the batch has no say in this.
AttentionKernel kernel_for(const ChunkRecorder& chunk, const program::Attention& op) {
  const DeviceInfo& info = chunk.space.queue.device().info();
  const int bits = chunk.space.plan.cache_bits;
  if (has_native_attention(info, bits) && rare_cases_of(chunk.space.plan, op) == 0) {
    return AttentionKernel::native;
  }
  return info.has_half_fragments && bits == 16 ? AttentionKernel::tensor_cores
                                               : AttentionKernel::floats;
}

std::vector<PageLayout::Heads> cached_heads(const ChunkRecorder& chunk,
                                            const program::Attention& op) {
  return chunk.space.plan.page_layout.heads_of(chunk.program().cache, op, chunk.space.pages);
}

AttentionHeads heads_of(const ChunkRecorder& chunk, const program::Attention& op,
                        const PageLayout::Heads& cached) {
  const auto vectors = [](std::int64_t bytes) { return static_cast<int>(bytes / kVectorBytes); };
  return {.count = op.shape.heads,
          .per_key = op.shape.heads / op.shape.kv_heads,
          .key_size = op.shape.head_size,
          .value_size = op.shape.value_size,
          .query_strips = prepared_query_size(op) / kStripSize,
          .chunk_rows = chunk.stage.plan.chunk_rows,
          .cache_group = cached.group,
          .first_key_head = cached.first,
          .key_heads = cached.count,
          .page_vectors = vectors(cached.part.units * cached.part.unit_bytes),
          .first_vector = vectors(cached.first_byte),
          .head_vectors = vectors(cached.bytes_each)};
}

int mask_of(const ExecutorPlan& plan, const program::Attention::Shape& shape) {
  return static_cast<int>(std::ranges::find(plan.masks, Mask(shape)) - plan.masks.begin());
}

enum class Prepared { all, keys_and_values, queries, latent_queries };

void record_preparation(ChunkRecorder& chunk, const FusedAttention& fused, Prepared which,
                        int pass = 0) {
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
  // A latent query is only scaled.
  const bool is_latent = which == Prepared::latent_queries;
  const program::ValueId query = is_latent ? *op.latent_query : op.query;
  const program::Norm* query_norm = is_latent ? nullptr : fused.query_norm;
  const int rope_index = pass == kSinkPass ? op.sink_rope : op.rope;
  const program::Rope& rope = chunk.program().ropes[rope_index];
  for (const PageLayout::Heads& cached : cached_heads(chunk, op)) {
    const AttentionHeads heads = heads_of(chunk, op, cached);
    const int first = which == Prepared::queries || is_latent ? kFirstQueryMember : 0;
    const int end = kFirstQueryMember + (which == Prepared::keys_and_values ? 0 : heads.per_key);
    const PrepareParameters fields{
        .heads = heads,
        .first_member = first,
        .members = end - first,
        .pass = pass,
        .query_size = is_latent ? heads.value_size : heads.key_size,
        .first_query_strip = is_latent ? ceil_div(heads.key_size, kStripSize) : 0,
        .query_stride = chunk.stride(query),
        .key_stride = chunk.stride(op.key),
        .value_stride = chunk.stride(op.value),
        .query_epsilon = epsilon(query_norm),
        .key_epsilon = epsilon(fused.key_norm),
        .rope = rope_index,
        .rope_pairs = is_latent ? 0 : static_cast<int>(rope.frequencies.size()),
        .is_interleaved = rope.interleaved,
        .rotation_words = plan.rotation_words,
        .hadamard_size = plan.cache_bits == 8 && !is_latent ? hadamard_size(heads.key_size) : 1,
        .scale = op.shape.scale * kLog2E,
        .query_bits = kernel_for(chunk, op) == AttentionKernel::floats ? 32 : 16};
    // These are the variants of kernels/prepare_attention.comp.
    const int size = std::max(heads.key_size, heads.value_size);
    const int lanes = size <= 128 ? 32 : (size <= 256 ? 64 : 128);
    chunk.writer.add(
        {.kernel = "prepare_attention",
         .constants = {static_cast<std::uint32_t>(plan.cache_bits),
                       static_cast<std::uint32_t>(lanes), size <= 256 ? 4U : 8U},
         .reads = {chunk.table(), source(query_norm, query), source(fused.key_norm, op.key),
                   chunk.value(op.value), gain(query_norm), gain(fused.key_norm)},
         .writes = {whole(*cached.part.buffer), chunk.space.scratch(Scratch::queries)},
         .parameters = parameters_of(fields),
         .groups = {ceil_div(cached.count * fields.members * lanes, kGroupThreads),
                    chunk.shape.rows, 1}});
  }
}

// If every item has one split, all take equally long. Just enough blocks to fill the GPU then share
// them, and none is launched only to find itself past the last item.
void make_native(const ChunkRecorder& chunk, const AttentionHeads& heads, Launch& launch) {
  const DeviceInfo& info = chunk.space.queue.device().info();
  const int bits = chunk.space.plan.cache_bits;
  const int panels =
      ceil_div(std::max(heads.query_strips * kStripSize, heads.value_size), kKvPanelSize);
  const bool merges = chunk.shape.has_long_items;
  launch.kernel = "flash_attention_native";
  launch.constants.back() = merges && panels <= kMaxHeldPanels ? panels : 0;
  launch.reads.pop_back();  // It adds no bias.
  launch.shared_bytes =
      kAttentionStages * kSplitTokens * (kKvPanelSize * bits / 8 + (bits == 8 ? 8 : 0));

  const int tiles = ceil_div(launch.groups[2] * kTileQueries, kNativeTileQueries);
  const int resident =
      info.cores * std::min(kDecodeBlocksPerCore, info.max_shared_bytes / launch.shared_bytes);
  const int at_once = merges ? kMaxGroups : std::max(resident / (heads.key_heads * tiles), 1);
  launch.groups = {heads.key_heads, std::min(launch.groups[0], at_once), tiles};
}

void record_flash_attention(ChunkRecorder& chunk, const program::Attention& op,
                            const PageLayout::Heads& cached, int round) {
  const ExecutorPlan& plan = chunk.space.plan;
  const program::PositionBias bias = op.bias.value_or(program::PositionBias());
  const AttentionParameters fields{.heads = heads_of(chunk, op, cached),
                                   .score_cap = op.shape.score_cap * kLog2E,
                                   .mask = mask_of(plan, op.shape),
                                   .first_split = round * kRoundSplits,
                                   .bias_at = plan.bias_at(bias),
                                   .bias_reach = static_cast<int>(bias.buckets.size() / 2),
                                   .bias_table_heads = bias.table_heads,
                                   .bias_first_head = bias.first_head};
  const AttentionHeads& heads = fields.heads;
  const int item_rows = std::min(chunk.shape.rows, plan.tile_rows);
  const int slots = chunk.stage.plan.attention_slots;
  // The first round also has all the splits that run in parallel.
  const int splits = chunk.shape.rows * kRoundSplits +
                     (round == 0 ? std::min(chunk.shape.items * item_rows, slots) : 0);
  const AttentionKernel kernel = kernel_for(chunk, op);
  // In floats, each of attention's two products is taken to be four times as slow as a GEMM's.
  const double cost = kernel == AttentionKernel::native ? 1 : 4;
  Launch launch{.kernel = kernel == AttentionKernel::floats ? "flash_attention"
                                                            : "flash_attention_tensor_cores",
                .constants = {static_cast<std::uint32_t>(plan.cache_bits), rare_cases_of(plan, op)},
                .reads = {chunk.table(), chunk.space.scratch(Scratch::queries),
                          whole(*cached.part.buffer), chunk.vector(bias.table)},
                .writes = {chunk.space.scratch(Scratch::slots)},
                .parameters = parameters_of(fields),
                .groups = {std::min(chunk.shape.items, slots), cached.count,
                           ceil_div(item_rows * heads.per_key, kTileQueries)},
                .multiply_adds = cost * cached.count * heads.per_key *
                                 (prepared_query_size(op) + heads.value_size) * kSplitTokens *
                                 splits};
  if (kernel == AttentionKernel::native) make_native(chunk, heads, launch);
  chunk.writer.add(std::move(launch));
}

void record_merge(ChunkRecorder& chunk, const FusedAttention& fused) {
  const program::Attention& op = fused.op;
  const bool quantizes =
      !fused.later.empty() && quantized_input(chunk.program(), fused.later.front()) == op.out;
  if (quantizes) chunk.quantized = {op.out};
  const MergeParameters fields{.heads = heads_of(chunk, op, cached_heads(chunk, op)[0]),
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
  for (ChunkRecorder& chunk : chunks.first(op.stores ? chunks.size() : 0)) {
    const bool with_queries = chunk.chunk == 0 && op.attends;
    record_preparation(chunk, fused, with_queries ? Prepared::all : Prepared::keys_and_values);
  }
  if (!op.attends) return;
  for (ChunkRecorder& chunk : chunks) {
    for (int pass = 0; pass < passes_of(op.shape.window); ++pass) {
      if (!op.stores || chunk.chunk > 0 || pass > 0) {
        record_preparation(chunk, fused, Prepared::queries, pass);
      }
      if (op.latent_query) record_preparation(chunk, fused, Prepared::latent_queries, pass);
    }
    const int rounds =
        std::min(chunk.shape.rounds, ceil_div(max_splits_of(Mask(op.shape)), kRoundSplits));
    for (int round = 0; round < rounds; ++round) {
      for (const PageLayout::Heads& cached : cached_heads(chunk, op)) {
        record_flash_attention(chunk, op, cached, round);
      }
    }
    record_merge(chunk, fused);
  }
}

}  // namespace plait::backend::gpu
