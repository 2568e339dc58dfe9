// What executors in main memory have in common: buffers, pages and the simplest ops.
#pragma once
#include <algorithm>
#include <functional>
#include <vector>

#include "backend/backend.h"
#include "backend/host/host_weights.h"
#include "backend/host/routing.h"
#include "backend/positions.h"
#include "base/arena.h"

namespace plait::backend {

inline std::span<float> padded(const Rows& rows, int row) {
  return {rows[row].data(), static_cast<size_t>(rows.stride)};
}

inline void clear_padding(const Rows& rows, int row) {
  std::ranges::fill(padded(rows, row).subspan(rows.width), 0.0F);
}

// The calling thread takes part in the work, so a batch is done when submit() returns.
class HostExecutor : public Executor {
 public:
  static std::int64_t buffer_bytes(const program::Program& program, const Capacity& capacity);
  static std::int64_t state_bytes(const program::Program& program);

  void submit(const Batch& batch) final;
  void wait() final {}
  void pick(std::span<const int> rows) final;
  Rows read(std::string_view output) final;
  std::int64_t saved_bytes(PageKind kind) const final;
  void save(PageKind kind, std::span<const SavedPage> pages) final;
  void restore(PageKind kind, std::span<const SavedPage> pages) final;

  // Runs some of the body's ops alone, on rows that belong to no sequence. The first op is an
  // Input, which gets `in`. Returns the result of the last.
  Rows call(std::span<const program::Op> ops, int rows, const Rows& in);

  struct Token {
    int position;
    const Segment* segment;

    PageId page(int cache_group, int at_position) const {
      return segment->page_tables[cache_group][at_position / kPageTokens];
    }
    Visible visible(const Mask& mask) const { return mask.around(*segment, position); }
  };

  // These describe the stage that is running.
  const program::Program& program() const { return program_; }
  const HostWeights& weights() const { return *weights_; }
  int rows() const { return in_head_ ? picked_rows_ : static_cast<int>(tokens_.size()); }
  Rows value(program::ValueId id) const { return in_head_ ? head_value(id) : body_value(id); }
  const Token& token(int row) const { return tokens_[row]; }
  int adapter(int row) const { return in_head_ ? picked_adapters_[row] : adapters_[row]; }
  std::byte* page(PageId id) const { return cache_.data() + id * page_bytes_; }
  std::span<const Segment> segments() const { return batch_->segments; }
  Router router(const program::Experts& op) const {
    return {op, weights_->vector(op.selection_bias), weights_->vector(op.expert_scales)};
  }
  // Returns one recurrent op's part of the state for a position's block.
  float* state(const Segment& segment, int position, int slot) const;
  Rotation rotation(int rope, int row) const;

 protected:
  HostExecutor(program::Program program, std::shared_ptr<const Weights> weights,
               const Capacity& capacity, std::int64_t page_bytes);

  const Capacity& capacity() const { return capacity_; }

  // Calls work(row) for each row, in any order.
  virtual void for_each_row(const std::function<void(int)>& work) const;

  // Each must write every float of its outputs, the zeros that pad a row included.
  virtual void run(const program::Norm& op) = 0;
  virtual void run(const program::MatMul& op) = 0;
  virtual void run(const program::HeadMatMul& op) = 0;
  virtual void run(const program::Experts& op) = 0;
  virtual void run(const program::Attention& op) = 0;
  virtual void run(const program::Activate& op) = 0;
  virtual void run(const program::Combine& op) = 0;
  virtual void run(const program::Scale& op) = 0;
  virtual void run(const program::Convolve& op) = 0;
  virtual void run(const program::LinearAttention& op) = 0;
  // Adds B times `shrunk` to a padded row.
  virtual void expand_row(program::WeightId b, std::span<float> shrunk, std::span<float> out) = 0;

 private:
  void run(const program::Input& op);
  void run(const program::Embed& op);
  void run(const program::ImageInput& op);
  void run(const program::Affine& op);
  void run(const program::Clip& op);
  void run(const program::Concatenate& op);
  void run(const program::Gather& op);
  void run(const program::Slice& op);
  void run(const program::AllGather& op);
  void run(const program::Offload& op);
  void run(const program::Spill& op);
  void run(const program::Reload& op);
  float* spilled(int row, int slot, int stride) const;
  void run_ops(std::span<const program::Op> ops);
  void add_update(const program::LowRankUpdate& update, int table_row, std::span<float> out);
  std::byte* committed(PageKind kind, PageId id);
  void copy_rows(const Rows& from, program::ValueId to) const;
  float* state(PageId id) const { return states_.data<float>() + id * state_offsets_.back(); }
  void compute_rotations();
  std::span<float> rotation_row(int rope, int row) const;
  Rows body_value(program::ValueId id) const;
  Rows head_value(program::ValueId id) const;

  program::Program program_;
  std::shared_ptr<const HostWeights> weights_;
  Capacity capacity_;
  std::int64_t page_bytes_;
  Arena cache_;
  // These count floats, to each slot and then to the end.
  std::vector<std::int64_t> state_offsets_;
  Arena states_;
  Arena body_;
  Arena head_;
  Arena rotations_;
  int rotation_floats_;  // Each row has this many for each rope.
  const Batch* batch_ = nullptr;
  std::vector<Token> tokens_;
  int picked_rows_ = 0;
  std::vector<int> adapters_;  // These outlast the batch's segments, for pick().
  std::vector<int> picked_adapters_;
  bool in_head_ = false;
};

}  // namespace plait::backend
