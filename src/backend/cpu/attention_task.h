// One thread's share of an Attention op: a tile's queries for one KV head.
#pragma once
#include "backend/cpu/kernels.h"
#include "backend/host/host_executor.h"

namespace plait::backend::cpu {

// Neighbouring tokens that have pages in common.
struct AttentionTile {
  std::span<const int> rows;
  Range splits;  // Some row sees each of these KV splits.
};

// Where the parts of a thread's workspace start, in bytes. They serve any op of the program.
struct AttentionWorkspace {
  AttentionWorkspace(const program::Program& program, CacheType type);

  int tile_queries;  // A tile has at most this many queries.
  std::int64_t states_at;
  std::int64_t biases_at;
  std::int64_t transposed_at;
  std::int64_t visible_at;
  std::int64_t in_sight_at;
  std::int64_t bytes;
};

// An op as it runs on a step.
struct AttentionJob {
  const HostExecutor& step;
  const Kernels& kernels;
  const program::Attention& op;
  HeadLayout layout;
  Mask mask;

  std::byte* head_in(PageId page, int slot) const {
    return step.page(page) + std::int64_t{slot} * layout.bytes();
  }
};

class AttentionTask {
 public:
  AttentionTask(const AttentionJob& job, const AttentionTile& tile, int kv_head,
                const AttentionWorkspace& parts, std::byte* workspace);

  Range splits() const { return tile_.splits; }
  float* own_states() const { return states_; }

  void prepare_queries() const;  // It also works out what each token sees.
  void clear(float* states) const;
  void start() const;  // A softmax starts empty, or with its head's sink.
  void attend(int split, float* states) const;
  void merge(const float* split_states) const;
  void finish();  // Attends to the window's sink tokens, and writes the result.

 private:
  struct Run {
    Range tokens;
    Range used;  // These pages of the split are in use.
    SplitPages pages;
  };

  int tokens() const { return static_cast<int>(tile_.rows.size()); }
  int queries() const { return tokens() * heads_; }
  const HostExecutor::Token& token_at(int token) const { return step_.token(tile_.rows[token]); }
  std::span<float> head_of(program::ValueId id, int query, int size) const;

  Range visible(int split, int token) const;
  bool sees(int split, int token) const;
  std::span<const PageId> page_ids(int split, int token) const;
  Run run_from(int split, int first) const;
  void write_biases(int split, int token) const;

  const AttentionJob& job_;
  const HostExecutor& step_;
  const program::Attention& op_;
  const HeadLayout layout_;
  const AttentionTile& tile_;
  const program::CacheLayout::Place place_;
  const int heads_;  // Under GQA, this many query heads read each KV head.
  const int first_head_;
  float* const queries_;
  float* const states_;
  float* const biases_;
  std::byte* const transposed_;
  Range* const visible_;     // Each query has one, within the split at hand.
  Visible* const in_sight_;  // Each token has one.
  bool at_sink_tokens_ = false;
};

}  // namespace plait::backend::cpu
