// Samples drafts with the target's settings and noise, so that equal logits give an equal token.
#pragma once
#include <span>
#include <vector>

#include "backend/backend.h"
#include "sampling/sampler.h"
#include "speculation/drafter.h"

namespace plait::speculation {

class DraftSampler {
 public:
  DraftSampler(int target_vocabulary, int usable_ids);
  static std::int64_t memory_bytes(int target_vocabulary);

  // An output of logits. Its columns are the target's first ids, unless `target_ids` lists them.
  struct Logits {
    std::string_view output;
    int width;
    std::span<const TokenId> target_ids;
  };

  // Adds a token to each proposal that is not null, from the picked row of the same index, unless
  // that makes no distribution. The row of a trunk's first token also starts its branches.
  void extend(std::span<Proposal* const> proposals, backend::Executor& executor,
              const Logits& logits);

 private:
  std::optional<backend::TopKRequest> top_k_request(const Proposal& proposal, int row,
                                                    const Logits& logits);
  bool extend_from_list(Proposal& proposal, const backend::TopKRequest& asked, backend::TopK list,
                        const Logits& logits);
  void extend_from_row(Proposal& proposal, std::span<const float> row, const Logits& logits,
                       std::span<const TokenId> excluded = {});
  void start_branches(const Proposal& trunk, std::span<const float> row, const Logits& logits);
  sampling::History history_of(const Proposal& proposal);  // It is valid until the next call.

  int usable_ids_;
  sampling::Sampler sampler_;
  std::vector<float> widened_;
  std::vector<TokenId> answer_;
  std::vector<std::uint32_t> allowed_;
  std::vector<backend::TopKRequest> top_k_requests_;
  std::vector<backend::Candidate> candidates_;
  std::vector<Proposal*> waiting_;
};

}  // namespace plait::speculation
