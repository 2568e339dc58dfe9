#include "speculation/model_drafter.h"

#include <algorithm>
#include <utility>

namespace plait::speculation {
namespace {

// A backlog up to this long is computed in the first draft's pass, batched with other sequences.
constexpr int kMaxCarriedRows = 4;

}  // namespace

ModelDrafter::ModelDrafter(DraftModel model, kv::Reuse reuse, int input_width)
    : model_(std::move(model)),
      cache_(model_.layout, model_.capacity.pages, model_.capacity.states, reuse),
      input_width_(input_width),
      input_(input_width_ * model_.capacity.step_tokens) {}

void ModelDrafter::propose(std::span<Proposal> proposals) {
  const int max_carried = std::min(kMaxCarriedRows, model_.capacity.step_tokens - 1);
  int passes = 0;
  for (const Proposal& proposal : proposals) {
    const int behind = backlog(*proposal.sequence);
    if (behind > max_carried) catch_up(*proposal.sequence, behind);
    passes = std::max(passes, proposal.length);
  }
  forks_.resize(std::max(forks_.size(), proposals.size()));
  for (int pass = 0; pass < passes; ++pass) {
    // Branches get their first tokens from their trunk's first pass, and are forked after it.
    for (size_t index = 0; pass == 1 && index < proposals.size(); ++index) {
      const Proposal& proposal = proposals[index];
      if (proposal.rank == 0 || proposal.tokens.empty() || proposal.length == 1) continue;
      const kv::BlockTables& trunk = tables_of(*proposal.sequence);
      if (cache_.can_branch(trunk, 1)) cache_.branch(trunk, forks_[index]);
    }
    for (size_t index = 0; index < proposals.size(); ++index) {
      Proposal& proposal = proposals[index];
      kv::BlockTables& tables = proposal.rank == 0 ? tables_of(*proposal.sequence) : forks_[index];
      if (pass < proposal.length && pass == std::ssize(proposal.tokens) && tables.is_open()) {
        add_to_pass(proposal, tables);
      }
    }
    run_batch();
  }
  for (kv::BlockTables& fork : forks_) {
    if (fork.is_open()) cache_.discard(fork);
  }
}

int ModelDrafter::room(const kv::BlockTables& tables, int count, kv::TokenKind kind) const {
  return cache_.appendable(tables, std::min(count, model_.capacity.step_tokens), kind);
}

std::span<float> ModelDrafter::add_segment(kv::BlockTables& tables, std::span<const TokenId> tokens,
                                           Proposal* sampling_for) {
  const int count = static_cast<int>(tokens.size());
  if (std::ssize(batch_.tokens) + count > model_.capacity.step_tokens ||
      std::ssize(rows_) == model_.capacity.picked_rows) {
    run_batch();
  }
  cache_.append(tables, count, sampling_for ? kv::TokenKind::drafts : kv::TokenKind::known, batch_);
  batch_.segments.push_back(tables.last_segment(count));
  // The target may know tokens that this model has no row for.
  for (const TokenId token : tokens) batch_.tokens.push_back(token < model_.vocabulary ? token : 0);
  if (sampling_for) {
    rows_.push_back(static_cast<int>(batch_.tokens.size()) - 1);
    sampling_for_.push_back(sampling_for);
  }
  const auto input = std::span(input_).first(batch_.tokens.size() * input_width_);
  batch_.input = input;
  return input.last(count * input_width_);
}

void ModelDrafter::run_batch() {
  if (batch_.tokens.empty()) return;
  model_.executor->submit(batch_);
  if (!rows_.empty()) {
    model_.executor->pick(rows_);
    sample_drafts(sampling_for_, *model_.executor);
  }
  model_.executor->wait();
  batch_.clear();
  rows_.clear();
  sampling_for_.clear();
}

}  // namespace plait::speculation
