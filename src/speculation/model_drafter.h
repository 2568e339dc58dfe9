// The base of drafters that run a model with a KV cache. They make one batched pass for each draft.
#pragma once
#include <memory>

#include "backend/backend.h"
#include "kv/cache.h"
#include "program/program.h"
#include "speculation/drafter.h"

namespace plait::speculation {

struct DraftModel {
  std::unique_ptr<backend::Executor> executor;
  backend::Capacity capacity;
  program::CacheLayout layout;
  int vocabulary;  // This counts the rows of its embedding.
  int context_tokens;
  double relative_cost;
  double relative_prefill_cost;  // It leaves out the output stage.
};

class ModelDrafter : public Drafter {
 public:
  double relative_cost() const override { return model_.relative_cost; }
  double relative_prefill_cost() const override { return model_.relative_prefill_cost; }
  void propose(std::span<Proposal> proposals) override;

 protected:
  // `input_width` is that of the program's Input op, if it has one.
  ModelDrafter(DraftModel model, kv::Reuse reuse, int input_width = 0);

  virtual int backlog(const Sequence& sequence) const = 0;
  virtual kv::BlockTables& tables_of(const Sequence& sequence) = 0;
  // Adds the rows that yield the proposal's next token, if there is room for them. `tables` are the
  // sequence's, or a branch's fork of them.
  virtual void add_to_pass(Proposal& proposal, kv::BlockTables& tables) = 0;
  // Extends each proposal from the outputs of the picked row of the same index.
  virtual void sample_drafts(std::span<Proposal* const> proposals, backend::Executor& executor) = 0;

  const DraftModel& model() const { return model_; }
  kv::Cache& cache() { return cache_; }

  // How many of `count` more positions one segment can have. A segment that is sampled from counts
  // as drafts.
  int room(const kv::BlockTables& tables, int count,
           kv::TokenKind kind = kv::TokenKind::known) const;
  // Adds a segment, after running the batch if it is full. If `sampling_for` is given, its next
  // draft is sampled from the last row. Returns the segment's input rows, for the caller to fill.
  std::span<float> add_segment(kv::BlockTables& tables, std::span<const TokenId> tokens,
                               Proposal* sampling_for = nullptr);
  void run_batch();

 private:
  DraftModel model_;
  kv::Cache cache_;
  size_t input_width_;

  std::vector<kv::BlockTables> forks_;  // Each proposal has one, which only a branch opens.
  backend::Batch batch_;
  std::vector<float> input_;
  // These are the rows to sample from, and the proposal that each one extends.
  std::vector<int> rows_;
  std::vector<Proposal*> sampling_for_;
};

}  // namespace plait::speculation
