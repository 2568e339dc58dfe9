#include "backend/gpu/executor_plan.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "backend/arithmetic.h"
#include "backend/gpu/gpu_weights.h"
#include "backend/gpu/low_rank_ops.h"
#include "backend/positions.h"
#include "backend/recurrence.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/units.h"

namespace plait::backend::gpu {
namespace {
using program::kBlockColumns;

constexpr std::int64_t kMaxBufferBytes = 4 * kGiB;  // Kernels count words in an int.
constexpr int kMaxChunkRows = 512;
// Flash decoding needs a slot for each row and KV split. There are enough for this many rows at the
// longest context, which is a token and the longest adaptive draft. For Llama 3 8B they take 1.6%
// as much as that context's KV cache.
constexpr int kFullContextRows = 16;
// There are also enough for a row of every sequence, up to this many, which serve 512k positions.
constexpr std::int64_t kMaxSlotsForSequences = 4096;

void raise_to(std::int64_t& bytes, std::int64_t needed) { bytes = std::max(bytes, needed); }

int context_of(const Capacity& capacity) {
  return capacity.context_tokens > 0 ? capacity.context_tokens : capacity.pages * kPageTokens;
}

// Sizes a stage's buffers for row chunks of one size.
class StageSizer {
 public:
  StageSizer(const program::Program& program, const Capacity& capacity, const ExecutorPlan& plan,
             program::Output::Rows kind, int chunks)
      : program_(program), capacity_(capacity), plan_(plan) {
    const bool is_body = kind == program::Output::Rows::every_token;
    const program::Stage& stage = is_body ? program.body : program.output_stage;
    rows_ = std::max(is_body ? capacity.step_tokens : capacity.picked_rows, 1);
    sizes_.chunk_rows = ceil_div(rows_, chunks);
    sizes_.chunks = ceil_div(rows_, sizes_.chunk_rows);
    sizes_.value_bytes = kWordBytes * std::max(stage.floats_per_row, 1) * sizes_.spacing();
    sizes_.quant_bytes = kVectorBytes;
    if (is_body) {
      sizes_.image_bytes =
          round_up(kWordBytes * plan.image_words * sizes_.chunk_rows, kVectorBytes);
    }
    for (const program::Op& op : stage.ops) add(op);
    for (const program::Output& output : program.outputs) {
      if (output.rows == kind) raise_to(sizes_.readback_bytes, chunk_bytes(output.value));
    }
    const std::int64_t words = kStepHeaderWords +
                               sizes_.chunk_rows * (kRowWords + (plan.has_adapters ? 1 : 0)) +
                               (is_body ? batch_words() : 0);
    sizes_.table_bytes = round_up(words * kWordBytes, kVectorBytes);
  }

  const StagePlan& sizes() const { return sizes_; }

 private:
  std::int64_t chunk_bytes(program::ValueId id) const {
    return kWordBytes * program_[id].stride() * sizes_.chunk_rows;
  }

  void need(Scratch scratch, std::int64_t words) {
    raise_to(sizes_.scratch_bytes[static_cast<size_t>(scratch)], words * kWordBytes);
  }

  void need_quants(int columns, int rows_each) {
    raise_to(sizes_.quant_bytes, kWordBytes * kQuantizedBlockWords *
                                     ceil_div(columns, kBlockColumns) * rows_each *
                                     sizes_.chunk_rows);
  }

  void add(const program::Op& op) {
    if (const auto in = quantized_input(program_, op)) need_quants(program_[*in].width, 1);
    const LowRankScratch updates = low_rank_scratch(program_, op, sizes_.chunk_rows);
    need(Scratch::shrunk, updates.shrunk_bytes / kWordBytes);
    need(Scratch::row_biases, updates.row_bias_bytes / kWordBytes);
    std::visit(
        Overloaded{
            [&](const program::Input& input) {
              raise_to(sizes_.upload_bytes, chunk_bytes(input.out));
            },
            [&](const program::AllGather& gather) { add_host_op(gather.in, gather.out); },
            [&](const program::Offload& call) { add_host_op(call.in, call.out); },
            [&](const program::Experts& experts) { add_experts(experts); },
            [&](const program::HeadMatMul& matmul) { need_quants(program_[matmul.in].width, 1); },
            [&](const program::Attention& layer) { add_attention(layer); },
            [](const auto& /*other*/) {}},
        op);
  }

  void add_host_op(program::ValueId in, program::ValueId out) {
    raise_to(sizes_.readback_bytes, chunk_bytes(in));
    raise_to(sizes_.upload_bytes, chunk_bytes(out));
    raise_to(sizes_.host_op_bytes,
             kWordBytes * std::max(program_[in].stride(), program_[out].stride()) * rows_);
  }

  void add_experts(const program::Experts& op) {
    using Phase = program::Experts::Phase;
    if (op.experts.size() > kMaxExperts || op.rule.top_k > kMaxTopK) {
      fail(
          "A GPU can choose up to {} of {} experts, and this model chooses {} of {}. Use --device "
          "cpu.",
          kMaxTopK, kMaxExperts, op.rule.top_k, op.experts.size());
    }
    if (op.rule.groups.count > kMaxTopK) {
      fail(
          "A GPU can route to up to {} groups of experts, and this model has {}. Use --device cpu.",
          kMaxTopK, op.rule.groups.count);
    }
    const std::int64_t choices = std::int64_t{op.rule.top_k} * sizes_.chunk_rows;
    const program::Weight& down = program_[op.experts[0].down.weight];
    need(Scratch::choices, 2 * choices);
    need(Scratch::members, std::ssize(op.experts) * sizes_.member_words());
    if (op.phase == Phase::gate_up) return;
    if (op.phase == Phase::both) {
      need(Scratch::inner, choices * round_up(down.columns, kBlockColumns));
    }
    need(Scratch::parts, choices * program_[op.out].stride());
    need_quants(down.columns, op.rule.top_k);
  }

  void add_attention(const program::Attention& op) {
    const program::Attention::Shape& shape = op.shape;
    if (const int size = std::max(shape.head_size, shape.value_size); size > kMaxAttentionHead) {
      fail(
          "A GPU can attend with heads of up to {} dimensions, and this model's have {}. Use "
          "--device cpu.",
          kMaxAttentionHead, size);
    }
    const std::int64_t heads = shape.heads;
    const int passes = passes_of(shape.window);
    // Tensor cores read a whole tile, wherever it starts.
    need(Scratch::queries,
         (passes * heads * sizes_.chunk_rows + kTileQueries) * prepared_query_size(op));
    slot_words_ =
        std::max(slot_words_, heads * (kSlotHeaderWords + padded_head_size(shape.value_size)));
    min_slots_ = std::max(min_slots_, passes * sizes_.chunk_rows);
    const int splits =
        std::min(ceil_div(context_of(capacity_), kSplitTokens), max_splits_of(Mask(shape))) +
        passes - 1;
    max_splits_ = std::max<std::int64_t>(max_splits_, splits);
    const int sequences = capacity_.segments > 0 ? capacity_.segments : sizes_.chunk_rows;
    const std::int64_t wanted = std::max(max_splits_ * kFullContextRows,
                                         std::min(max_splits_ * sequences, kMaxSlotsForSequences));
    // The rows of prompts take a slot for each pass besides. Each item is a workgroup along x.
    const std::int64_t useful =
        std::min({wanted + min_slots_, max_splits_ * sizes_.chunk_rows, std::int64_t{kMaxGroups},
                  plan_.buffer_limit / kWordBytes / slot_words_});
    sizes_.attention_slots = std::max(min_slots_, static_cast<int>(useful));
    sizes_.scratch_bytes[static_cast<size_t>(Scratch::slots)] =
        kWordBytes * slot_words_ * sizes_.attention_slots;
  }

  // Returns an upper bound on what step_table.cpp writes after the rows' records.
  std::int64_t batch_words() const {
    const std::int64_t rows = sizes_.chunk_rows;
    std::int64_t for_run = plan_.run_words + (program_.cache.is_recurrent() ? 3 : 0);
    for (const program::CacheGroup& group : program_.cache.groups) {
      if (group.heads == 0) continue;
      const int context = context_of(capacity_);
      const int window = group.window.size;
      for_run += (window > 0 ? std::min(context, window + rows_) : context) / kPageTokens + 2 +
                 ceil_div(group.window.sink_tokens, kPageTokens);
    }
    const std::int64_t runs = capacity_.segments > 0 ? capacity_.segments : rows;
    const std::int64_t for_mask = kMaskWords + rows * (kMergeWords + kPasses * kVisibleWords) +
                                  std::int64_t{sizes_.attention_slots} * kItemWords;
    return std::min(runs, rows) * for_run + rows / kPageTokens + std::ssize(plan_.bias_words) +
           std::ssize(plan_.masks) * for_mask +
           std::ssize(program_.ropes) * rows * plan_.rotation_words;
  }

  const program::Program& program_;
  const Capacity& capacity_;
  const ExecutorPlan& plan_;
  int rows_;
  std::int64_t slot_words_ = 0;
  std::int64_t max_splits_ = 0;
  int min_slots_ = 0;
  StagePlan sizes_;
};

StagePlan plan_stage(const program::Program& program, const Capacity& capacity,
                     const ExecutorPlan& plan, program::Output::Rows kind, int rows) {
  for (int chunks = ceil_div(std::max(rows, 1), kMaxChunkRows);; chunks *= 2) {
    const StagePlan sizes = StageSizer(program, capacity, plan, kind, chunks).sizes();
    if (sizes.largest_buffer() <= plan.buffer_limit) return sizes;
    if (sizes.chunk_rows == 1) {
      fail_to_fit_a_buffer("one token's working memory", sizes.largest_buffer(), plan.buffer_limit);
    }
  }
}

std::vector<int> words_of(const program::PositionBias& bias) {
  std::vector<int> words = bias.buckets;
  for (const float slope : bias.slopes) words.push_back(std::bit_cast<int>(slope));
  return words;
}

std::vector<PoolPlan::Slot> state_slots(const program::Program& program) {
  std::vector<PoolPlan::Slot> slots(program.cache.state_slots);
  for (const program::Op& op : program.body.ops) {
    if (const auto* filter = std::get_if<program::Convolve>(&op)) {
      slots[filter->state_slot] = {program[filter->in].stride() / kBlockColumns,
                                   kWordBytes * kBlockColumns * history_rows(*filter)};
    } else if (const auto* rule = std::get_if<program::LinearAttention>(&op)) {
      const program::LinearAttention::Shape& shape = rule->shape;
      const int words =
          shape.key_size * shape.value_size +
          kPageTokens * (shape.key_size + shape.value_size + rule->decays_per_head() + 1);
      slots[rule->state_slot] = {shape.value_heads, round_up(words * kWordBytes, kVectorBytes)};
    } else if (const auto* spill = std::get_if<program::Spill>(&op)) {
      slots[spill->state_slot] = {program[spill->in].stride() / kBlockColumns,
                                  kWordBytes * kBlockColumns * kPageTokens};
    }
  }
  return slots;
}

int bits_of(CacheType type) {
  return type == CacheType::f32 ? 32 : type == CacheType::f16 ? 16 : 8;
}

}  // namespace

int max_splits_of(const Mask& mask) {
  if (mask.window.size == 0 || mask.sees_whole_images)
    return std::numeric_limits<int>::max() - kRoundSplits;
  const int reach = (mask.causal ? 1 : 2) * mask.window.size;
  return std::max(reach, mask.window.sink_tokens) / kSplitTokens + 3;
}

int attention_tile_queries(const DeviceInfo& info, CacheType cache) {
  return has_native_attention(info, bits_of(cache)) ? kNativeTileQueries : kTileQueries;
}

std::optional<program::ValueId> quantized_input(const program::Program& program,
                                                const program::Op& op) {
  const auto is_quantized = [&](const program::Projection& projection) {
    return !program[projection.weight].format.is_float();
  };
  if (const auto* matmul = std::get_if<program::MatMul>(&op)) {
    for (const program::MatMul::Part& part : matmul->parts) {
      if (is_quantized(part.main) || (part.factor && is_quantized(*part.factor))) return matmul->in;
    }
  }
  const auto* experts = std::get_if<program::Experts>(&op);
  if (experts != nullptr && experts->phase != program::Experts::Phase::down) {
    for (const program::Experts::Expert& expert : experts->experts) {
      if (is_quantized(expert.activated()) || is_quantized(expert.up)) return experts->in;
    }
  }
  return std::nullopt;
}

std::int64_t StagePlan::largest_buffer() const {
  return std::max(
      {value_bytes, quant_bytes, table_bytes, image_bytes, std::ranges::max(scratch_bytes)});
}

ExecutorPlan::ExecutorPlan(const program::Program& program, const Capacity& capacity,
                           std::int64_t max_buffer_bytes, std::int64_t preferred_pool_bytes,
                           int tile_queries)
    : buffer_limit(std::min(max_buffer_bytes, kMaxBufferBytes)),
      cache_bits(bits_of(capacity.cache_type)),
      has_adapters(std::ranges::count(program.weights, program::Weight::Role::low_rank,
                                      &program::Weight::role) > 0),
      tile_rows(tile_queries),
      rotation_words(rotation_floats(program)),
      run_words(kRunPagesAt + kPasses * static_cast<int>(program.cache.groups.size())),
      image_words(program.image_width() > 0 ? 1 + program.image_width() : 0),
      page_layout(program, cache_bits),
      pages(page_layout.slots(), capacity.pages, buffer_limit, preferred_pool_bytes),
      states(state_slots(program), capacity.states, buffer_limit, preferred_pool_bytes) {
  for (const program::Op& op : program.body.ops) {
    const auto* layer = std::get_if<program::Attention>(&op);
    if (layer == nullptr) continue;
    const program::Attention::Shape& shape = layer->shape;
    if (std::ranges::count(masks, Mask(shape)) == 0) masks.emplace_back(shape);
    if (layer->bias && bias_at(*layer->bias) == std::ssize(bias_words)) {
      std::ranges::copy(words_of(*layer->bias), std::back_inserter(bias_words));
    }
    tile_rows = std::clamp(tile_queries / (shape.heads / shape.kv_heads), 1, tile_rows);
  }
  using Rows = program::Output::Rows;
  body = plan_stage(program, capacity, *this, Rows::every_token, capacity.step_tokens);
  output_stage = plan_stage(program, capacity, *this, Rows::picked, capacity.picked_rows);
}

int ExecutorPlan::bias_at(const program::PositionBias& bias) const {
  const std::vector<int> words = words_of(bias);
  const auto found = std::search(bias_words.begin(), bias_words.end(), words.begin(), words.end());
  return static_cast<int>(found - bias_words.begin());
}

std::int64_t ExecutorPlan::scratch_bytes(size_t index) const {
  return std::max(body.scratch_bytes[index], output_stage.scratch_bytes[index]);
}

}  // namespace plait::backend::gpu
