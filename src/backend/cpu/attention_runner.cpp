#include "backend/cpu/attention_runner.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>

#include "base/error.h"
#include "base/units.h"

namespace plait::backend::cpu {
namespace {
using program::Program;

constexpr int kTileQueries = 96;
constexpr std::int64_t kSplitStateBytesPerThread = 512 * kKiB;

int tile_queries(const Program& program) {
  int maximum = kTileQueries;
  for (const program::Op& op : program.body.ops) {
    if (const auto* layer = std::get_if<program::Attention>(&op)) {
      maximum = std::max(maximum, layer->shape.heads / layer->shape.kv_heads);
    }
  }
  return maximum;
}

// Each query needs room for itself, its softmax state, and the range of a split that it sees.
std::int64_t workspace_bytes(const HeadLayout& layout, int queries) {
  const size_t each = (kQueryStride + layout.state_floats()) * sizeof(float) + sizeof(Range);
  return round_up(static_cast<std::int64_t>(each) * queries, 4 * kKiB);
}

}  // namespace

// One tile's queries for one KV head, on one thread.
class AttentionRunner::Task {
 public:
  Task(const AttentionRunner& runner, int item, int thread)
      : runner_(runner),
        step_(runner.step_),
        op_(*runner.op_),
        layout_(runner.layout_),
        tile_(runner.tiles_[item % runner.tiles_.size()]),
        kv_head_(item / static_cast<int>(runner.tiles_.size())),
        heads_(op_.shape.heads / op_.shape.kv_heads),
        queries_(reinterpret_cast<float*>(runner.workspaces_.data() +
                                          thread * workspace_bytes(layout_, runner.tile_queries_))),
        states_(queries_ + runner.tile_queries_ * kQueryStride),
        visible_(
            reinterpret_cast<Range*>(states_ + runner.tile_queries_ * layout_.state_floats())) {}

  Range splits() const { return tile_.splits; }
  float* own_states() const { return states_; }

  void prepare_queries() const {
    for_each_query(op_.query, [&](int query, int row, std::span<float> head) {
      float* prepared = queries_ + query * kQueryStride;
      runner_.kernels_.rotate(head, step_.rotation(op_.rope, row), op_.shape.scale, prepared);
      if (layout_.type == CacheType::q8)
        runner_.kernels_.quantize_query(layout_.head_size, prepared);
    });
  }

  void clear(float* states) const {
    std::fill_n(states, queries() * layout_.state_floats(), 0.0F);
    for (int query = 0; query < queries(); ++query) {
      states[query * layout_.state_floats() + layout_.max_at()] =
          -std::numeric_limits<float>::infinity();
    }
  }

  // A softmax starts empty, or with its head's sink.
  void start() const {
    clear(states_);
    const float* sinks = step_.weights().vector(op_.sinks);
    for (int query = 0; sinks != nullptr && query < queries(); ++query) {
      float* state = states_ + query * layout_.state_floats();
      state[layout_.max_at()] = sinks[kv_head_ * heads_ + query % heads_];
      state[layout_.total_at()] = 1;
    }
  }

  // Tokens whose pages for the split are the same go through the kernel together.
  void attend(int split, float* states) const {
    for (Run run = run_from(split, 0); run.tokens.first < tokens();) {
      Run next = run_from(split, run.tokens.end);
      const bool is_last = next.tokens.first == tokens();
      const Run upcoming = is_last ? run_from(split + 1, 0) : next;
      for (int token = run.tokens.first; token < run.tokens.end; ++token) {
        std::fill_n(visible_ + token * heads_, heads_, visible(split, token));
      }
      const int first = run.tokens.first * heads_;
      const size_t count = run.tokens.end * heads_ - first;
      runner_.kernels_.attend({.layout = layout_,
                               .pages = run.pages,
                               .upcoming = {upcoming.pages.data() + upcoming.used.first,
                                            upcoming.pages.data() + upcoming.used.end},
                               .visible = {visible_ + first, count},
                               .queries = queries_ + first * kQueryStride,
                               .states = states + first * layout_.state_floats(),
                               .score_cap = op_.shape.score_cap});
      run = next;
    }
  }

  void merge(const float* split_states) const {
    for (int query = 0; query < queries(); ++query) {
      const int at = query * layout_.state_floats();
      runner_.kernels_.merge(layout_, split_states + at, states_ + at);
    }
  }

  void write_output() const {
    for_each_query(op_.out, [&](int query, int /*row*/, std::span<float> head) {
      const float* state = states_ + query * layout_.state_floats();
      const float inverse = 1 / state[layout_.total_at()];
      for (size_t at = 0; at < head.size(); ++at) head[at] = state[at] * inverse;
    });
  }

 private:
  struct Run {
    Range tokens;
    Range used;  // These pages of the split are in use.
    SplitPages pages;
  };

  int tokens() const { return static_cast<int>(tile_.rows.size()); }
  int queries() const { return tokens() * heads_; }
  const HostExecutor::Token& token_at(int token) const { return step_.token(tile_.rows[token]); }

  template <class Visit>
  void for_each_query(program::ValueId id, Visit visit) const {
    const Rows rows = step_.value(id);
    for (int token = 0; token < tokens(); ++token) {
      const int row = tile_.rows[token];
      for (int head = 0; head < heads_; ++head) {
        const int column = (kv_head_ * heads_ + head) * layout_.head_size;
        visit(token * heads_ + head, row, rows[row].subspan(column, layout_.head_size));
      }
    }
  }

  Range visible(int split, int token) const {
    const int start = split * kSplitTokens;
    return {std::max(token_at(token).first_visible(op_.shape.window) - start, 0),
            std::min(token_at(token).last_visible(op_.shape.causal) + 1 - start, kSplitTokens)};
  }

  bool sees(int split, int token) const {
    const Range range = visible(split, token);
    return range.first < range.end;
  }

  std::span<const PageId> page_ids(int split, int token) const {
    const std::span<const PageId> table = token_at(token).segment->page_tables[op_.cache_group];
    const std::span<const PageId> rest = table.subspan(split * kSplitPages);
    return rest.first(std::min<size_t>(rest.size(), kSplitPages));
  }

  Run run_from(int split, int first) const {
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
      run.pages[page] = runner_.head_in(ids[is_used ? page : run.used.first], kv_head_);
    }
    return run;
  }

  const AttentionRunner& runner_;
  const HostExecutor& step_;
  const program::Attention& op_;
  const HeadLayout layout_;
  const Tile& tile_;
  const int kv_head_;
  const int heads_;  // Under GQA, this many query heads read each KV head.
  float* const queries_;
  float* const states_;
  Range* const visible_;
};

std::int64_t AttentionRunner::page_bytes(const program::CacheLayout& cache, CacheType type) {
  if (cache.head_size > kMaxHeadSize) {
    fail("This model's attention heads have {} dimensions, and the CPU kernels take at most {}.",
         cache.head_size, kMaxHeadSize);
  }
  return std::int64_t{cache.layers_per_page} * cache.kv_heads *
         HeadLayout{cache.head_size, type}.bytes();
}

std::int64_t AttentionRunner::scratch_bytes(const Program& program, const Capacity& capacity,
                                            int threads) {
  const HeadLayout layout{program.cache.head_size, capacity.cache_type};
  return threads * (workspace_bytes(layout, tile_queries(program)) + kSplitStateBytesPerThread) +
         capacity.step_tokens * std::int64_t{sizeof(int) + sizeof(Tile)};
}

AttentionRunner::AttentionRunner(const HostExecutor& step, const Capacity& capacity,
                                 const Kernels& kernels, ThreadPool& pool)
    : step_(step),
      kernels_(kernels),
      pool_(pool),
      layout_{step.program().cache.head_size, capacity.cache_type},
      tile_queries_(tile_queries(step.program())),
      workspaces_(pool.threads() * workspace_bytes(layout_, tile_queries_), "attention"),
      split_states_(pool.threads() * kSplitStateBytesPerThread, "attention") {
  order_.reserve(capacity.step_tokens);
  tiles_.reserve(capacity.step_tokens);
}

std::byte* AttentionRunner::head_in(PageId page, int kv_head) const {
  return step_.page(page) +
         std::int64_t{op_->cache_slot * op_->shape.kv_heads + kv_head} * layout_.bytes();
}

void AttentionRunner::store_keys_and_values() {
  const Rows keys = step_.value(op_->key);
  const Rows values = step_.value(op_->value);
  // Threads take different heads, because a page's tokens share cache lines.
  pool_.for_each(op_->shape.kv_heads, [&](int head, int /*thread*/) {
    const int column = head * layout_.head_size;
    float key[kMaxHeadSize];
    for (int row = 0; row < step_.rows(); ++row) {
      const HostExecutor::Token& token = step_.token(row);
      kernels_.rotate(keys[row].subspan(column, layout_.head_size), step_.rotation(op_->rope, row),
                      1, key);
      kernels_.store(layout_, key, &values[row][column],
                     head_in(token.page(op_->cache_group, token.position), head),
                     token.position % kPageTokens);
    }
  });
}

void AttentionRunner::make_tiles() {
  const int window = op_->shape.window;
  // Sequences that share a prefix have the same page at the end of the first whole split that they
  // see, so sorting by that page brings them together.
  const auto prefix_page = [&](int row) {
    const Segment& segment = *step_.token(row).segment;
    const HostExecutor::Token first{segment.first_position, &segment};
    const int split_end = round_up(first.first_visible(window), kSplitTokens) + kSplitTokens - 1;
    return first.page(op_->cache_group, std::min(split_end, first.position));
  };
  order_.resize(step_.rows());
  std::iota(order_.begin(), order_.end(), 0);
  if (step_.token(0).segment != step_.token(step_.rows() - 1).segment) {
    std::ranges::sort(order_, {}, [&](int row) { return std::pair{prefix_page(row), row}; });
  }

  tiles_.clear();
  const int max_tokens = tile_queries_ / (op_->shape.heads / op_->shape.kv_heads);
  for (int at = 0; at < step_.rows(); ++at) {
    const HostExecutor::Token& token = step_.token(order_[at]);
    const Range seen{token.first_visible(window) / kSplitTokens,
                     token.last_visible(op_->shape.causal) / kSplitTokens + 1};
    if (at == 0 || std::ssize(tiles_.back().rows) == max_tokens ||
        prefix_page(order_[at]) != prefix_page(order_[at - 1])) {
      tiles_.push_back({{&order_[at], 1}, seen});
      continue;
    }
    Tile& tile = tiles_.back();
    tile = {{tile.rows.data(), tile.rows.size() + 1},
            {std::min(tile.splits.first, seen.first), std::max(tile.splits.end, seen.end)}};
  }
  std::ranges::reverse(tiles_);  // A prompt's later tokens cost more, and should start first.
}

void AttentionRunner::attend_in_turn(int items) {
  pool_.for_each(items, [&](int item, int thread) {
    const Task task(*this, item, thread);
    task.prepare_queries();
    task.start();
    for (int split = task.splits().first; split < task.splits().end; ++split) {
      task.attend(split, task.own_states());
    }
    task.write_output();
  });
}

// This is flash decoding, for batches that would leave threads idle. Threads take ranges of the
// context and write each KV split's state, and a second parallel loop merges the states.
void AttentionRunner::attend_in_parallel(int items, int splits, std::int64_t split_floats) {
  const auto states_of = [&](int item, int index) {
    return split_states_.data<float>() + (item * splits + index) * split_floats;
  };
  const int stretches = std::min(splits, pool_.threads());
  pool_.for_each(items * stretches, [&](int job, int thread) {
    const int item = job / stretches;
    const Task task(*this, item, thread);
    task.prepare_queries();
    const int count = task.splits().end - task.splits().first;
    const int end = count * (job % stretches + 1) / stretches;
    for (int index = count * (job % stretches) / stretches; index < end; ++index) {
      task.clear(states_of(item, index));
      task.attend(task.splits().first + index, states_of(item, index));
    }
  });
  pool_.for_each(items, [&](int item, int thread) {
    const Task task(*this, item, thread);
    task.start();
    for (int index = 0; index < task.splits().end - task.splits().first; ++index) {
      task.merge(states_of(item, index));
    }
    task.write_output();
  });
}

void AttentionRunner::run(const program::Attention& op) {
  op_ = &op;
  const Rows out = step_.value(op.out);
  for (int row = 0; row < step_.rows(); ++row) clear_padding(out, row);
  store_keys_and_values();
  make_tiles();

  int splits = 0;
  std::int64_t split_floats = 0;
  for (const Tile& tile : tiles_) {
    splits = std::max(splits, tile.splits.end - tile.splits.first);
    const std::int64_t queries = std::ssize(tile.rows) * (op.shape.heads / op.shape.kv_heads);
    split_floats = std::max(split_floats, queries * layout_.state_floats());
  }
  const int items = static_cast<int>(tiles_.size()) * op.shape.kv_heads;
  const int threads = pool_.threads();
  const bool leaves_threads_idle = items < 4 * threads && items % threads != 0;
  const std::int64_t state_bytes = split_floats * splits * items * std::int64_t{sizeof(float)};
  if (leaves_threads_idle && splits > 1 && state_bytes <= threads * kSplitStateBytesPerThread) {
    attend_in_parallel(items, splits, split_floats);
  } else {
    attend_in_turn(items);
  }
}

}  // namespace plait::backend::cpu
