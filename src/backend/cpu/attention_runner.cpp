#include "backend/cpu/attention_runner.h"

#include <algorithm>
#include <numeric>

#include "base/units.h"

namespace plait::backend::cpu {
namespace {

constexpr std::int64_t kSplitStateBytesPerThread = 512 * kKiB;

}  // namespace

std::int64_t AttentionRunner::page_bytes(const program::CacheLayout& cache, CacheType type) {
  std::int64_t bytes = 0;
  for (const program::CacheGroup& group : cache.groups) {
    const HeadLayout layout{group.key_size, group.value_size, type};
    bytes = std::max(bytes, std::int64_t{group.heads} * layout.bytes());
  }
  return bytes;
}

std::int64_t AttentionRunner::scratch_bytes(const program::Program& program,
                                            const Capacity& capacity, int threads) {
  const AttentionWorkspace workspace(program, capacity.cache_type);
  return threads * (workspace.bytes + kSplitStateBytesPerThread) +
         capacity.step_tokens * std::int64_t{sizeof(int) + sizeof(AttentionTile)};
}

AttentionRunner::AttentionRunner(const HostExecutor& step, const Capacity& capacity,
                                 const Kernels& kernels, ThreadPool& pool)
    : step_(step),
      kernels_(kernels),
      pool_(pool),
      cache_type_(capacity.cache_type),
      workspace_(step.program(), capacity.cache_type),
      workspaces_(pool.threads() * workspace_.bytes, "attention"),
      split_states_(pool.threads() * kSplitStateBytesPerThread, "attention") {
  order_.reserve(capacity.step_tokens);
  tiles_.reserve(capacity.step_tokens);
}

AttentionTask AttentionRunner::task_for(const AttentionJob& job, int item, int thread) const {
  const auto tiles = static_cast<int>(tiles_.size());
  return {job, tiles_[item % tiles], item / tiles, workspace_,
          workspaces_.data() + thread * workspace_.bytes};
}

void AttentionRunner::store_keys_and_values(const AttentionJob& job) {
  const HeadLayout& layout = job.layout;
  const Rows keys = step_.value(job.op.key);
  const Rows values = step_.value(job.op.value);
  // Threads take different heads, because a page's tokens share cache lines.
  pool_.for_each(job.op.shape.kv_heads, [&](int head, int /*thread*/) {
    const program::CacheLayout::Place place = step_.program().cache.place(job.op, head);
    float key[kMaxHeadSize];
    for (int row = 0; row < step_.rows(); ++row) {
      // The hardware does not prefetch rows that lie so far apart.
      const int ahead = std::min(row + 6, step_.rows() - 1);
      for (int at = 0; at < std::min(layout.key_size, layout.value_size); at += 16) {
        __builtin_prefetch(&keys[ahead][head * layout.key_size + at]);
        __builtin_prefetch(&values[ahead][head * layout.value_size + at]);
      }
      const HostExecutor::Token& token = step_.token(row);
      kernels_.rotate(keys[row].subspan(head * layout.key_size, layout.key_size),
                      step_.rotation(job.op.rope, row), 1, key);
      kernels_.store(layout, key, &values[row][head * layout.value_size],
                     job.head_in(token.page(place.group, token.position), place.slot),
                     token.position % kPageTokens);
    }
  });
}

void AttentionRunner::make_tiles(const AttentionJob& job) {
  const program::Attention& op = job.op;
  // Sequences that share a prefix have the same page at the end of the first whole split that they
  // see, so sorting by that page brings them together.
  const auto prefix_page = [&](int row) {
    const Segment& segment = *step_.token(row).segment;
    const HostExecutor::Token first{segment.first_position, &segment};
    const int split_end = round_up(first.visible(job.mask).first, kSplitTokens) + kSplitTokens - 1;
    return first.page(op.cache_group, std::min(split_end, first.position));
  };
  order_.resize(step_.rows());
  std::iota(order_.begin(), order_.end(), 0);
  if (step_.token(0).segment != step_.token(step_.rows() - 1).segment) {
    std::ranges::sort(order_, {}, [&](int row) { return std::pair{prefix_page(row), row}; });
  }

  tiles_.clear();
  const int max_tokens = workspace_.tile_queries / (op.shape.heads / op.shape.kv_heads);
  for (int at = 0; at < step_.rows(); ++at) {
    const Visible visible = step_.token(order_[at]).visible(job.mask);
    const Range seen{visible.first / kSplitTokens, visible.last / kSplitTokens + 1};
    if (at == 0 || std::ssize(tiles_.back().rows) == max_tokens ||
        prefix_page(order_[at]) != prefix_page(order_[at - 1])) {
      tiles_.push_back({{&order_[at], 1}, seen});
      continue;
    }
    AttentionTile& tile = tiles_.back();
    tile = {{tile.rows.data(), tile.rows.size() + 1},
            {std::min(tile.splits.first, seen.first), std::max(tile.splits.end, seen.end)}};
  }
  std::ranges::reverse(tiles_);  // A prompt's later tokens cost more, and should start first.
}

void AttentionRunner::attend_in_turn(const AttentionJob& job, int items) {
  pool_.for_each(items, [&](int item, int thread) {
    AttentionTask task = task_for(job, item, thread);
    task.prepare_queries();
    task.start();
    for (int split = task.splits().first; split < task.splits().end; ++split) {
      task.attend(split, task.own_states());
    }
    task.finish();
  });
}

// This is flash decoding, for batches that would leave threads idle. Threads take ranges of the
// context and write each KV split's state, and a second parallel loop merges the states.
void AttentionRunner::attend_in_parallel(const AttentionJob& job, int items, int splits,
                                         std::int64_t split_floats) {
  const auto states_of = [&](int item, int index) {
    return split_states_.data<float>() + (item * splits + index) * split_floats;
  };
  const int stretches = std::min(splits, pool_.threads());
  pool_.for_each(items * stretches, [&](int piece, int thread) {
    const int item = piece / stretches;
    AttentionTask task = task_for(job, item, thread);
    task.prepare_queries();
    const int count = task.splits().end - task.splits().first;
    const int end = count * (piece % stretches + 1) / stretches;
    for (int index = count * (piece % stretches) / stretches; index < end; ++index) {
      task.clear(states_of(item, index));
      task.attend(task.splits().first + index, states_of(item, index));
    }
  });
  pool_.for_each(items, [&](int item, int thread) {
    AttentionTask task = task_for(job, item, thread);
    task.start();
    for (int index = 0; index < task.splits().end - task.splits().first; ++index) {
      task.merge(states_of(item, index));
    }
    task.finish();
  });
}

void AttentionRunner::run(const program::Attention& op) {
  const AttentionJob job{
      step_, kernels_, op, {op.shape.head_size, op.shape.value_size, cache_type_}, Mask(op.shape)};
  if (op.stores) store_keys_and_values(job);
  if (!op.attends) return;
  const Rows out = step_.value(op.out);
  for (int row = 0; row < step_.rows(); ++row) clear_padding(out, row);
  make_tiles(job);

  int splits = 0;
  std::int64_t split_floats = 0;
  for (const AttentionTile& tile : tiles_) {
    splits = std::max(splits, tile.splits.end - tile.splits.first);
    const std::int64_t queries = std::ssize(tile.rows) * (op.shape.heads / op.shape.kv_heads);
    split_floats = std::max(split_floats, queries * job.layout.state_floats());
  }
  const int items = static_cast<int>(tiles_.size()) * op.shape.kv_heads;
  const int threads = pool_.threads();
  const bool leaves_threads_idle = items < 4 * threads && items % threads != 0;
  const std::int64_t state_bytes = split_floats * splits * items * std::int64_t{sizeof(float)};
  if (leaves_threads_idle && splits > 1 && state_bytes <= threads * kSplitStateBytesPerThread) {
    attend_in_parallel(job, items, splits, split_floats);
  } else {
    attend_in_turn(job, items);
  }
}

}  // namespace plait::backend::cpu
