// What drafters share if they run a model with a KV cache: a pass for each draft, in batches.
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
  int vocabulary;  // Of its embedding.
  int context_tokens;
  double relative_cost;
};

class ModelDrafter : public Drafter {
 public:
  double relative_cost() const override { return model_.relative_cost; }
  void propose(std::span<Proposal> proposals) override;

 protected:
  // `input_width` is that of the program's Input op, if it has one.
  ModelDrafter(DraftModel model, kv::Reuse reuse, int input_width = 0);

  virtual int backlog(const Sequence& sequence) const = 0;
  // Adds the rows that yield the proposal's next token, if there is room for them.
  virtual void add_to_pass(Proposal& proposal) = 0;
  // Extends each proposal from the outputs of the picked row of the same index.
  virtual void sample_drafts(std::span<Proposal* const> proposals, backend::Executor& executor) = 0;

  const DraftModel& model() const { return model_; }
  kv::Cache& cache() { return cache_; }

  // How many of `count` more positions one segment can have. One that draws counts as drafts.
  int room(const kv::BlockTables& tables, int count,
           kv::TokenKind kind = kv::TokenKind::known) const;
  // First runs the batch if it is full. The last row draws for `sampling_for`, if there is one.
  // Gives the segment's input rows, to be filled in.
  std::span<float> add_segment(kv::BlockTables& tables, std::span<const TokenId> tokens,
                               Proposal* sampling_for = nullptr);
  void run_batch();
  void clear_batch();

 private:
  DraftModel model_;
  kv::Cache cache_;
  size_t input_width_;

  backend::Batch batch_;
  std::vector<float> input_;
  std::vector<int> rows_;                // To pick...
  std::vector<Proposal*> sampling_for_;  // ...and for whom.
};

}  // namespace plait::speculation
