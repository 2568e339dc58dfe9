#include "speculation/draft_sampler.h"

#include <algorithm>
#include <limits>

#include "sampling/device_top_k.h"

namespace plait::speculation {

DraftSampler::DraftSampler(int target_vocabulary, int usable_ids)
    : usable_ids_(std::min(usable_ids, target_vocabulary)),
      sampler_(target_vocabulary, usable_ids),
      widened_(target_vocabulary) {}

std::int64_t DraftSampler::memory_bytes(int target_vocabulary) {
  return sampling::Sampler::memory_bytes(target_vocabulary) +
         target_vocabulary * std::int64_t{sizeof(float)};
}

void DraftSampler::extend(std::span<Proposal* const> proposals, backend::Executor& executor,
                          const Logits& logits) {
  waiting_.assign(proposals.begin(), proposals.end());
  top_k_requests_.clear();
  for (int row = 0; row < std::ssize(proposals); ++row) {
    if (proposals[row] == nullptr) continue;
    const auto request = top_k_request(*proposals[row], row, logits);
    if (!request) {
      top_k_requests_.clear();  // If one row must be read, all are.
      break;
    }
    top_k_requests_.push_back(*request);
  }
  if (!top_k_requests_.empty()) {
    const auto lists = executor.top_k(logits.output, top_k_requests_);
    for (size_t index = 0; index < lists.size(); ++index) {
      Proposal*& proposal = waiting_[top_k_requests_[index].row];
      if (extend_from_list(*proposal, top_k_requests_[index], lists[index], logits))
        proposal = nullptr;
    }
  }
  for (int row = 0; row < std::ssize(waiting_); ++row) {
    if (!waiting_[row]) continue;
    const std::span<const float> values = executor.read(logits.output)[row];
    const bool is_first = waiting_[row]->tokens.empty();
    extend_from_row(*waiting_[row], values, logits);
    if (is_first) start_branches(*waiting_[row], values, logits);
  }
}

// Each is sampled with the same noise from the tokens that are left. That is the Gumbel-top-k
// trick, and gives the tokens in the order in which they are likely to be the target's.
void DraftSampler::start_branches(const Proposal& trunk, std::span<const float> row,
                                  const Logits& logits) {
  if (trunk.branches.empty() || trunk.tokens.empty()) return;
  std::vector<TokenId> chosen = trunk.tokens;
  for (Proposal& branch : trunk.branches) {
    extend_from_row(branch, row, logits, chosen);
    if (branch.tokens.empty()) return;
    chosen.push_back(branch.tokens[0]);
  }
}

std::optional<backend::TopKRequest> DraftSampler::top_k_request(const Proposal& proposal, int row,
                                                                const Logits& logits) {
  const bool starts_branches = proposal.tokens.empty() && !proposal.branches.empty();
  if (proposal.matcher != nullptr || starts_branches) return std::nullopt;
  const bool is_mapped = !logits.target_ids.empty();
  const int ids = is_mapped ? logits.width : std::min(logits.width, usable_ids_);
  const auto request = sampling::top_k_request(row, ids, *proposal.settings, history_of(proposal));
  // The noise depends on the target's ids, which the device does not know.
  return request && request->noise_key && is_mapped ? std::nullopt : request;
}

bool DraftSampler::extend_from_list(Proposal& proposal, const backend::TopKRequest& asked,
                                    backend::TopK list, const Logits& logits) {
  if (!logits.target_ids.empty()) {
    candidates_.clear();
    for (const auto& [column, logit] : list.candidates) {
      if (logits.target_ids[column] >= usable_ids_) return false;
      candidates_.push_back({logits.target_ids[column], logit});
    }
    list.candidates = candidates_;
  }
  const auto token =
      sampling::sample_from_top_k(asked, list, *proposal.settings, history_of(proposal));
  if (token) proposal.tokens.push_back(*token);
  return token.has_value();
}

void DraftSampler::extend_from_row(Proposal& proposal, std::span<const float> row,
                                   const Logits& logits, std::span<const TokenId> excluded) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  if (!logits.target_ids.empty()) {
    std::ranges::fill(widened_, kNever);
    for (size_t id = 0; id < row.size(); ++id) widened_[logits.target_ids[id]] = row[id];
    row = widened_;
  } else if (row.size() < widened_.size()) {
    std::fill(std::ranges::copy(row, widened_.begin()).out, widened_.end(), kNever);
    row = widened_;
  }
  sampling::History history = history_of(proposal);
  if (proposal.matcher != nullptr || !excluded.empty()) {
    allowed_.assign(grammar::Matcher::mask_words(usable_ids_), ~0U);
    if (proposal.matcher != nullptr) proposal.matcher->list_allowed(proposal.tokens, allowed_);
    for (const TokenId id : excluded) allowed_[id / 32] &= ~(1U << id % 32);
    history.allowed = allowed_;
  }
  const auto sampled = sampler_.sample(row.first(widened_.size()), *proposal.settings, history);
  if (sampled) proposal.tokens.push_back(sampled->chosen.token);
}

sampling::History DraftSampler::history_of(const Proposal& proposal) {
  const Sequence& sequence = *proposal.sequence;
  answer_.assign(sequence.tokens.begin() + sequence.prompt_length, sequence.tokens.end());
  answer_.insert(answer_.end(), proposal.tokens.begin(), proposal.tokens.end());
  return {std::span(sequence.tokens).first(sequence.prompt_length), answer_, sequence.sample.index};
}

}  // namespace plait::speculation
