// A model made of hashes. Each cache group is a layer that stores a value for every position and
// sums those in its window, so any wrong, stale or missing page changes the output. A recurrent
// one starts with a layer that hashes all the text so far into a state. An image's row is one
// number, which is mixed into its token, as are RoPE's positions.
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

inline Hash embed(Hash owner, TokenId token, float image_row, const backend::RopePosition& rope) {
  Hash state = mix(mix(owner, token), static_cast<Hash>(image_row));
  for (const int axis : rope) state = mix(state, axis);
  return state;
}

void for_each_seen(const program::Window& window, int position, int last, const auto& visit) {
  for (int seen = 0; seen < window.visible_sinks(position); ++seen) visit(seen);
  for (int seen = window.first_visible(position); seen <= last; ++seen) visit(seen);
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
    Hash state = embed(owner_, token, 0, {rope_, rope_, rope_});
    ++rope_;
    attend({&state, 1});
    return state;
  }

  // A run with `columns` has M-RoPE's positions.
  std::vector<Hash> feed_run(std::span<const TokenId> tokens, std::span<const float> rows,
                             int columns, bool is_two_way) {
    std::vector<Hash> states;
    const int corner = rope_;
    for (int index = 0; index < std::ssize(tokens); ++index) {
      const backend::RopePosition at =
          columns == 0
              ? backend::RopePosition{rope_, rope_, rope_}
              : backend::RopePosition{corner, corner + index / columns, corner + index % columns};
      rope_ = std::max(rope_, std::ranges::max(at) + 1);
      states.push_back(embed(owner_, tokens[index], rows[index], at));
      if (!is_two_way) attend({&states.back(), 1});
    }
    if (is_two_way) attend(states);
    return states;
  }

 private:
  // The tokens see each other.
  void attend(std::span<Hash> states) {
    for (Hash& state : states) {
      if (is_recurrent_) state = memory_ = mix(memory_, state);
    }
    for (size_t group = 0; group < groups_.size(); ++group) {
      auto& values = values_[group];
      int position = static_cast<int>(values.size());
      for (const Hash state : states) values.push_back(mix(state, values.size()));
      for (Hash& state : states) {
        Hash sum = 0;
        for_each_seen(groups_[group].window, position++, static_cast<int>(values.size()) - 1,
                      [&](int seen) { sum += values[seen]; });
        state = mix(state, sum);
      }
    }
  }

  std::vector<program::CacheGroup> groups_;
  bool is_recurrent_;
  Hash owner_;
  Hash memory_ = 0;
  int rope_ = 0;
  std::vector<std::vector<Hash>> values_;
};

// The same model, run over a batch's block tables. It throws if they lack a page that it needs.
class PagedModel {
 public:
  PagedModel(const program::CacheLayout& layout, int pages, int states, bool is_two_way = false)
      : groups_(layout.groups),
        is_two_way_(is_two_way),
        memory_(size_t{kPageTokens} * pages),
        recurrent_(states) {}

  // Gives each row's output. `owners` has one entry for each segment.
  std::span<const Hash> run(const backend::Batch& batch, std::span<const Hash> owners) {
    for (const backend::PageCopy& copy : batch.copies) {
      std::copy_n(&cell(copy.from, 0), kPageTokens, &cell(copy.to, 0));
    }
    for (const backend::PageCopy& copy : batch.state_copies) {
      recurrent_.at(copy.to) = recurrent_.at(copy.from);
    }
    states_.clear();
    last_seen_.clear();
    for (size_t index = 0; index < batch.segments.size(); ++index) {
      embed_rows(batch, batch.segments[index], owners[index]);
    }
    if (!recurrent_.empty()) recur(batch);
    for (size_t group = 0; group < groups_.size(); ++group) {
      for_each_row(batch, group, [&](const auto& table, int position, const Hash& state) {
        cell(table.at(position / kPageTokens), position) = mix(state, position);
      });
      for_each_row(batch, group, [&](const auto& table, int position, Hash& state) {
        Hash sum = 0;
        for_each_seen(groups_[group].window, position, last_seen_[&state - states_.data()],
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

  void embed_rows(const backend::Batch& batch, const backend::Segment& segment, Hash owner) {
    for (int offset = 0; offset < segment.token_count; ++offset) {
      const int position = segment.first_position + offset;
      const int shifted = position + segment.rope_shift;
      float image_row = 0;
      last_seen_.push_back(position);
      for (const backend::ImageRun& run : segment.images) {
        if (position < run.first_position || position >= run.end()) continue;
        image_row = run.row(position)[0];
        if (is_two_way_) last_seen_.back() = run.end() - 1;
      }
      states_.push_back(
          embed(mix(owner, segment.long_rope), batch.tokens.at(states_.size()), image_row,
                segment.rope_positions.empty() ? backend::RopePosition{shifted, shifted, shifted}
                                               : segment.rope_positions[offset]));
    }
  }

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
  bool is_two_way_;
  std::vector<Hash> memory_;
  std::vector<Recurrent> recurrent_;
  std::vector<Hash> states_;
  std::vector<int> last_seen_;  // Each row has one.
};

}  // namespace plait::test
