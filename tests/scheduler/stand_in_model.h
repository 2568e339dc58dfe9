// A model made of hashes. Each cache group is a layer that stores a value for every position and
// sums those in its window, so any wrong, stale or missing page changes the output. A recurrent
// one starts with a layer that hashes all the text so far into a state.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <set>
#include <span>
#include <stdexcept>
#include <vector>

#include "backend/backend.h"

namespace plait::test {

using Hash = std::uint64_t;

inline Hash mix(Hash one, Hash other) {
  Hash hash = (one ^ (one >> 31)) * 0x9E3779B97F4A7C15 + other + 1;
  hash = (hash ^ (hash >> 29)) * 0xBF58476D1CE4E5B9;
  return hash ^ (hash >> 32);
}

void for_each_seen(const program::Window& window, int position, const auto& visit) {
  for (int seen = 0; seen < window.visible_sinks(position); ++seen) visit(seen);
  for (int seen = window.first_visible(position); seen <= position; ++seen) visit(seen);
}

// The oracle, which runs one sequence and has no pages.
class SoloModel {
 public:
  // `owner` stands for whoever may share the sequence's pages.
  SoloModel(const program::CacheLayout& layout, Hash owner, bool long_rope)
      : groups_(layout.groups),
        is_recurrent_(layout.is_recurrent()),
        owner_(mix(owner, long_rope)),
        values_(groups_.size()) {}

  Hash feed(TokenId token) {
    Hash state = mix(owner_, token);
    if (is_recurrent_) state = memory_ = mix(memory_, state);
    for (size_t group = 0; group < groups_.size(); ++group) {
      auto& values = values_[group];
      values.push_back(mix(state, values.size()));
      Hash sum = 0;
      for_each_seen(groups_[group].window, static_cast<int>(values.size()) - 1,
                    [&](int seen) { sum += values[seen]; });
      state = mix(state, sum);
    }
    return state;
  }

 private:
  std::vector<program::CacheGroup> groups_;
  bool is_recurrent_;
  Hash owner_;
  Hash memory_ = 0;
  std::vector<std::vector<Hash>> values_;
};

// The same model, run over a batch's block tables. It throws if they lack a page that it needs.
class PagedModel {
 public:
  PagedModel(const program::CacheLayout& layout, int pages, int states)
      : groups_(layout.groups), memory_(size_t{kPageTokens} * pages), recurrent_(states) {}

  // Gives each row's output. `owners` has one entry for each segment.
  std::span<const Hash> run(const backend::Batch& batch, std::span<const Hash> owners) {
    for (const backend::PageCopy& copy : batch.copies) {
      std::copy_n(&cell(copy.from, 0), kPageTokens, &cell(copy.to, 0));
    }
    for (const backend::PageCopy& copy : batch.state_copies) {
      recurrent_.at(copy.to) = recurrent_.at(copy.from);
    }
    states_.clear();
    for (size_t index = 0; index < batch.segments.size(); ++index) {
      const Hash owner = mix(owners[index], batch.segments[index].long_rope);
      for (int offset = 0; offset < batch.segments[index].token_count; ++offset) {
        states_.push_back(mix(owner, batch.tokens.at(states_.size())));
      }
    }
    if (!recurrent_.empty()) recur(batch);
    for (size_t group = 0; group < groups_.size(); ++group) {
      for_each_row(batch, group, [&](const auto& table, int position, const Hash& state) {
        cell(table.at(position / kPageTokens), position) = mix(state, position);
      });
      for_each_row(batch, group, [&](const auto& table, int position, Hash& state) {
        Hash sum = 0;
        for_each_seen(groups_[group].window, position,
                      [&](int seen) { sum += cell(table[seen / kPageTokens], seen); });
        state = mix(state, sum);
      });
    }
    return states_;
  }

 private:
  // This is the state that backend::StateSpan describes.
  struct Recurrent {
    Hash at_start;
    std::array<Hash, kPageTokens> journal;
  };

  void recur(const backend::Batch& batch) {
    std::set<PageId> used;
    size_t row = 0;
    for (const backend::Segment& segment : batch.segments) {
      for (const backend::StateSpan& span : segment.states) {
        if (!used.insert(span.state).second) throw std::logic_error("a state has one writer");
      }
      const int end = segment.first_position + segment.token_count;
      for (int position = segment.first_position; position < end; ++position, ++row) {
        Recurrent& state = recurrent_at(segment, position);
        if (position == 0) state.at_start = 0;
        const int in_block = position % kPageTokens;
        state.journal[in_block] = states_[row];
        states_[row] = std::accumulate(state.journal.begin(), state.journal.begin() + in_block + 1,
                                       state.at_start, mix);
        if (in_block == kPageTokens - 1)
          recurrent_at(segment, position + 1).at_start = states_[row];
      }
    }
  }

  Recurrent& recurrent_at(const backend::Segment& segment, int position) {
    for (const backend::StateSpan& span : segment.states) {
      if (span.last_block >= position / kPageTokens) return recurrent_.at(span.state);
    }
    throw std::out_of_range("a state is missing");
  }

  template <class Action>
  void for_each_row(const backend::Batch& batch, size_t group, Action action) {
    size_t row = 0;
    for (const backend::Segment& segment : batch.segments) {
      for (int offset = 0; offset < segment.token_count; ++offset) {
        action(segment.page_tables[group], segment.first_position + offset, states_[row++]);
      }
    }
  }

  Hash& cell(PageId page, int position) {
    if (page < 0) throw std::out_of_range("a visible page is missing");
    return memory_.at(size_t{kPageTokens} * page + position % kPageTokens);
  }

  std::vector<program::CacheGroup> groups_;
  std::vector<Hash> memory_;
  std::vector<Recurrent> recurrent_;
  std::vector<Hash> states_;
};

}  // namespace plait::test
