#include "backend/cpu/attention_task.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/units.h"

namespace plait::backend::cpu {

AttentionWorkspace::AttentionWorkspace(const program::Program& program, CacheType type)
    : tile_queries(96) {
  int state_floats = 0;
  int bias_floats = 0;
  int transposed_bytes = 0;
  for (const program::Op& op : program.body.ops) {
    const auto* layer = std::get_if<program::Attention>(&op);
    if (layer == nullptr) continue;
    const program::Attention::Shape& shape = layer->shape;
    const HeadLayout layout{shape.head_size, shape.value_size, type};
    const int size = layer->latent_query ? layout.latent_query_at() + shape.value_size
                                         : std::max(shape.head_size, shape.value_size);
    if (size > kMaxHeadSize) {
      fail("This model's attention heads have {} dimensions, and the CPU kernels take at most {}.",
           size, kMaxHeadSize);
    }
    tile_queries = std::max(tile_queries, shape.heads / shape.kv_heads);
    state_floats = std::max(state_floats, layout.state_floats());
    if (layer->bias) bias_floats = kSplitTokens;
    if (layer->latent_query) {
      transposed_bytes = std::max(transposed_bytes, kSplitPages * layout.transposed_bytes());
    }
  }
  const std::int64_t column = tile_queries * std::int64_t{sizeof(float)};
  states_at = column * kQueryStride;
  biases_at = states_at + column * state_floats;
  transposed_at = biases_at + column * bias_floats;
  visible_at = transposed_at + transposed_bytes;
  in_sight_at = visible_at + tile_queries * std::int64_t{sizeof(Range)};
  bytes = round_up(in_sight_at + tile_queries * std::int64_t{sizeof(Visible)}, 4 * kKiB);
}

AttentionTask::AttentionTask(const AttentionJob& job, const AttentionTile& tile, int kv_head,
                             const AttentionWorkspace& parts, std::byte* workspace)
    : job_(job),
      step_(job.step),
      op_(job.op),
      layout_(job.layout),
      tile_(tile),
      place_(step_.program().cache.place(op_, kv_head)),
      heads_(op_.shape.heads / op_.shape.kv_heads),
      first_head_(kv_head * heads_),
      queries_(reinterpret_cast<float*>(workspace)),
      states_(reinterpret_cast<float*>(workspace + parts.states_at)),
      biases_(reinterpret_cast<float*>(workspace + parts.biases_at)),
      transposed_(op_.latent_query ? workspace + parts.transposed_at : nullptr),
      visible_(reinterpret_cast<Range*>(workspace + parts.visible_at)),
      in_sight_(reinterpret_cast<Visible*>(workspace + parts.in_sight_at)) {}

std::span<float> AttentionTask::head_of(program::ValueId id, int query, int size) const {
  return step_.value(id)[tile_.rows[query / heads_]].subspan((first_head_ + query % heads_) * size,
                                                             size);
}

void AttentionTask::prepare_queries() const {
  for (int token = 0; token < tokens(); ++token) {
    const HostExecutor::Token& own = token_at(token);
    in_sight_[token] = at_sink_tokens_ ? job_.mask.sinks(own.position) : own.visible(job_.mask);
  }
  const Kernels& kernels = job_.kernels;
  const bool is_q8 = layout_.type == CacheType::q8;
  for (int query = 0; query < queries(); ++query) {
    const Rotation rotation =
        step_.rotation(at_sink_tokens_ ? op_.sink_rope : op_.rope, tile_.rows[query / heads_]);
    const float scale = op_.shape.scale * rotation.query_factor;
    float* prepared = queries_ + query * kQueryStride;
    kernels.rotate(head_of(op_.query, query, layout_.key_size), rotation, scale, prepared);
    if (is_q8) kernels.quantize_query(layout_.key_size, hadamard_size(layout_.key_size), prepared);
    if (!op_.latent_query) continue;
    prepared += layout_.latent_query_at();
    kernels.rotate(head_of(*op_.latent_query, query, layout_.value_size), {}, scale, prepared);
    if (is_q8) kernels.quantize_query(layout_.value_size, 1, prepared);
  }
}

void AttentionTask::clear(float* states) const {
  std::fill_n(states, queries() * layout_.state_floats(), 0.0F);
  for (int query = 0; query < queries(); ++query) {
    states[query * layout_.state_floats() + layout_.max_at()] =
        -std::numeric_limits<float>::infinity();
  }
}

void AttentionTask::start() const {
  clear(states_);
  const float* sinks = step_.weights().vector(op_.sinks);
  for (int query = 0; sinks != nullptr && query < queries(); ++query) {
    float* state = states_ + query * layout_.state_floats();
    state[layout_.max_at()] = sinks[first_head_ + query % heads_];
    state[layout_.total_at()] = 1;
  }
}

// Tokens whose pages for the split are the same go through the kernel together.
void AttentionTask::attend(int split, float* states) const {
  for (Run run = run_from(split, 0); run.tokens.first < tokens();) {
    Run next = run_from(split, run.tokens.end);
    const bool is_last = next.tokens.first == tokens();
    const Run upcoming = is_last ? run_from(split + 1, 0) : next;
    for (int token = run.tokens.first; token < run.tokens.end; ++token) {
      std::fill_n(visible_ + token * heads_, heads_, visible(split, token));
      if (op_.bias) write_biases(split, token);
    }
    const int first = run.tokens.first * heads_;
    const size_t count = run.tokens.end * heads_ - first;
    job_.kernels.attend({.layout = layout_,
                         .pages = run.pages,
                         .upcoming = {upcoming.pages.data() + upcoming.used.first,
                                      upcoming.pages.data() + upcoming.used.end},
                         .visible = {visible_ + first, count},
                         .queries = queries_ + first * kQueryStride,
                         .states = states + first * layout_.state_floats(),
                         .score_cap = op_.shape.score_cap,
                         .biases = op_.bias ? biases_ + first * kSplitTokens : nullptr,
                         .transposed = transposed_});
    run = next;
  }
}

void AttentionTask::merge(const float* split_states) const {
  for (int query = 0; query < queries(); ++query) {
    const int at = query * layout_.state_floats();
    job_.kernels.merge(layout_, split_states + at, states_ + at);
  }
}

void AttentionTask::finish() {
  if (const int sink_tokens = op_.shape.window.sink_tokens; sink_tokens > 0) {
    at_sink_tokens_ = true;
    prepare_queries();
    for (int split = 0; split * kSplitTokens < sink_tokens; ++split) attend(split, states_);
  }
  for (int query = 0; query < queries(); ++query) {
    const std::span<float> head = head_of(op_.out, query, layout_.value_size);
    const float* state = states_ + query * layout_.state_floats();
    const float inverse = 1 / state[layout_.total_at()];
    for (size_t at = 0; at < head.size(); ++at) head[at] = state[at] * inverse;
  }
}

Range AttentionTask::visible(int split, int token) const {
  const int start = split * kSplitTokens;
  const Visible& all = in_sight_[token];
  return {std::max(all.first - start, 0), std::min(all.last + 1 - start, kSplitTokens)};
}

bool AttentionTask::sees(int split, int token) const {
  const Range range = visible(split, token);
  return range.first < range.end;
}

std::span<const PageId> AttentionTask::page_ids(int split, int token) const {
  const std::span<const PageId> table = token_at(token).segment->page_tables[place_.group];
  const std::span<const PageId> rest = table.subspan(split * kSplitPages);
  return rest.first(std::min<size_t>(rest.size(), kSplitPages));
}

AttentionTask::Run AttentionTask::run_from(int split, int first) const {
  while (first < tokens() && !sees(split, first)) ++first;
  if (first == tokens()) return {.tokens = {first, first}};

  const std::span<const PageId> ids = page_ids(split, first);
  Range seen = visible(split, first);
  int end = first + 1;
  for (; end < tokens() && sees(split, end); ++end) {
    if (token_at(end).segment != token_at(end - 1).segment &&
        !std::ranges::equal(ids, page_ids(split, end))) {
      break;
    }
    const Range more = visible(split, end);
    seen = {std::min(seen.first, more.first), std::max(seen.end, more.end)};
  }
  Run run{{first, end}, {seen.first / kPageTokens, ceil_div(seen.end, kPageTokens)}};
  for (int page = 0; page < kSplitPages; ++page) {
    const bool is_used = page >= run.used.first && page < run.used.end && ids[page] != kNoPage;
    run.pages[page] = job_.head_in(ids[is_used ? page : run.used.first], place_.slot);
  }
  return run;
}

void AttentionTask::write_biases(int split, int token) const {
  const float* table = step_.weights().vector(op_.bias->table);
  const Range range = visible(split, token);
  const int offset = split * kSplitTokens - in_sight_[token].from;
  for (int head = 0; head < heads_; ++head) {
    float* __restrict row = biases_ + (token * heads_ + head) * kSplitTokens;
    for (int at = range.first; at < range.end; ++at) {
      row[at] = position_bias(*op_.bias, table, first_head_ + head, offset + at);
    }
  }
}

}  // namespace plait::backend::cpu
