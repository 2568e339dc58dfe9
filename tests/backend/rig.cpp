#include "backend/rig.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "program/low_rank.h"
#include "program/panel.h"
#include "program/quantize.h"

namespace plait::backend {
namespace {
using program::kPanelRows;
using program::Weight;

constexpr int kTokenIds = 50;

// A row's values do not depend on the shard that has it.
void write_random_factor(const Weight& weight, int panel, std::byte* out) {
  std::vector<float> floats;
  for (int row = panel * kPanelRows; row < std::min(weight.rows, (panel + 1) * kPanelRows); ++row) {
    const size_t seed = std::hash<std::string>()(weight.tensor.name) + weight.shard_first + row;
    append(floats, random_floats(weight.columns, static_cast<unsigned>(seed)));
  }
  for (float& value : floats) value /= 8;
  program::write_low_rank_panel(weight, floats, out);
}

}  // namespace

std::vector<float> random_floats(size_t count, unsigned seed) {
  std::minstd_rand random(seed * 2654435761U + 1);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 20001) / 5000 - 2;
  return values;
}

void RandomWeights::read(const Weight& weight, int first_panel, std::span<std::byte> out) const {
  const program::WeightFormat& format = weight.format;
  for (int panel = first_panel; !out.empty(); ++panel, out = out.subspan(weight.panel_bytes())) {
    const auto seed = static_cast<unsigned>(std::hash<std::string>()(weight.tensor.name) + panel);
    const int rows = std::min(kPanelRows, weight.rows - panel * kPanelRows);
    const std::vector<float> floats = random_floats(rows * weight.columns, seed);
    if (weight.role == Weight::Role::vector) {
      const std::vector<float>& given = weight.tensor.constant;
      std::memcpy(out.data(), (given.empty() ? floats : given).data(),
                  floats.size() * sizeof(float));
    } else if (weight.role == Weight::Role::low_rank) {
      write_random_factor(weight, panel, out.data());
    } else if (format.is_float()) {
      program::quantize_panel(format, floats, weight.columns, out);
    } else {
      std::minstd_rand random(seed);
      for (std::byte& byte : out.first(weight.panel_bytes())) {
        byte = static_cast<std::byte>(quant_byte_ >= 0 ? quant_byte_ : random() >> 8);
      }
      const float unit = format.has_sub_scales ? 1e-4F : 1e-2F;
      for (int row = 0; row < kPanelRows; ++row) {
        for (int index = 0; index * format.super_block < weight.columns; ++index) {
          const auto pick = [&] {
            return row < rows ? floats[random() % floats.size()] * unit : 0;
          };
          const float scale = pick();
          program::write_super_block_scale(format, out.data(), row, index, scale, pick());
        }
        // Any other exponent would overflow, or vanish.
        const int blocks = format.sub_scale_type == program::SubScaleType::e8m0
                               ? round_up(weight.columns, format.super_block) / 32
                               : 0;
        for (int block = 0; block < blocks; ++block) {
          const program::SubScales power{128 + static_cast<int>(random() % 7)};
          program::write_sub_scales(format, out.data(), row, block, {&power, 1});
        }
      }
    }
  }
}

std::vector<float> RandomWeights::row(const Weight& weight, int index) const {
  std::vector<std::byte> panel(weight.panel_bytes());
  read(weight, index / kPanelRows, panel);
  std::vector<float> values(round_up(weight.columns, program::kBlockColumns));
  if (weight.role == Weight::Role::vector) {
    std::memcpy(values.data(), panel.data(), panel.size());
  } else {
    program::read_row(weight.format, panel.data(), index % kPanelRows, values);
  }
  values.resize(weight.columns);
  return values;
}

std::optional<std::pair<int, int>> image_around(int position) {
  for (const auto& [first, end] : kImagePositions) {
    if (position >= first && position < end) return std::pair{first, end};
  }
  return std::nullopt;
}

std::vector<float> image_row(int position, int width) {
  return random_floats(width, 777000 + position);
}

RopePosition rope_position_of(int position) {
  int shift = 0;
  for (const auto& [first, end] : kImagePositions) shift -= position >= end ? 2 : 0;
  const int first = image_around(position).value_or(std::pair{position, 0}).first;
  const int time = first + shift;
  return {time, time + (position - first) / 7, time + (position - first) % 7};
}

std::vector<float> run_in_passes(Backend& backend, const program::Program& split, int step_rows,
                                 CacheType cache) {
  constexpr int kRows = kWindowEnds.back();
  constexpr int kBlocks = kRows / kPageTokens + 1;
  const auto executor = backend.bind(split, backend.load(split, RandomWeights(), {}),
                                     {step_rows, 0, kBlocks, cache, kBlocks});
  std::vector<std::vector<PageId>> tables(1);
  std::vector<StateSpan> states;
  std::vector<RopePosition> positions;
  for (int block = 0; block < kBlocks; ++block) {
    tables[0].push_back(kBlocks - 1 - block);
    states.push_back({block, (block + 2) % kBlocks});
  }
  for (int row = 0; row < kRows; ++row) positions.push_back(rope_position_of(row));

  const int input_width = split[std::get<program::Input>(split.body.ops.front()).out].width;
  const int width = split[split.output("out").value].width;
  std::vector<float> results(kRows * width);
  for (int pass = 0; pass < std::ssize(split.pass_ends); ++pass) {
    const bool has_windows = std::ranges::any_of(split.pass(pass), [](const program::Op& op) {
      const auto* attention = std::get_if<program::Attention>(&op);
      return attention != nullptr && attention->shape.in_windows;
    });
    for (int end = kRows; end > 0; end -= step_rows) {
      const int first = std::max(end - step_rows, 0);
      std::vector<float> input;
      for (int row = first; row < end; ++row) append(input, Rig::input_of(0, row, input_width));
      Batch batch{.tokens = std::vector<TokenId>(end - first), .input = input, .pass = pass};
      for (int seen = 0; const int seen_end : std::span(kWindowEnds).last(has_windows ? 4 : 1)) {
        const int from = std::max(first, seen);
        if (const int count = std::min(end, seen_end) - from; count > 0) {
          batch.segments.push_back({.first_position = from,
                                    .token_count = count,
                                    .page_tables = tables,
                                    .states = states,
                                    .rope_positions = std::span(positions).subspan(from, count),
                                    .first_seen = seen,
                                    .end_seen = seen_end});
        }
        seen = seen_end;
      }
      executor->submit(batch);
      executor->wait();
      for (int row = first; row < end && pass + 1 == std::ssize(split.pass_ends); ++row) {
        std::ranges::copy(executor->read("out")[row - first], &results[row * width]);
      }
    }
  }
  return results;
}

Rig::Rig(Backend& backend, const program::Program& compiled, const program::WeightSource& weights,
         CacheType cache_type)
    : Rig(backend, compiled, weights,
          {.step_tokens = 320,
           .picked_rows = 70,
           .pages = 400,
           .cache_type = cache_type,
           .states = 200}) {}

Rig::Rig(Backend& backend, const program::Program& compiled, const program::WeightSource& weights,
         const Capacity& capacity)
    : program_(compiled), picked_rows_(capacity.picked_rows) {
  Capacity for_all_groups = capacity;
  for_all_groups.pages *= std::max(static_cast<int>(compiled.cache.groups.size()), 1);
  free_pages_.resize(for_all_groups.pages);
  executor_ = backend.bind(compiled, backend.load(compiled, weights, {}), for_all_groups);
  std::iota(free_pages_.begin(), free_pages_.end(), 0);
  std::ranges::shuffle(free_pages_, std::minstd_rand(1));
  const size_t width = compiled.image_width();
  for (int position = 0; width > 0 && position < kImagePositions.back().second; ++position) {
    append(image_rows_, image_row(position, compiled.image_width()));
  }
  for (const auto& [first, end] : kImagePositions) {
    images_.push_back(
        {first, end - first, std::span(image_rows_).subspan(first * width, (end - first) * width)});
  }
}

// A segment of text has only a shift.
void Rig::add_images(Segment& segment, std::vector<RopePosition>& positions) const {
  segment.images = images_;
  const auto has_axes = [](const program::Rope& rope) { return !rope.axes.empty(); };
  if (std::ranges::none_of(program_.ropes, has_axes)) return;
  bool is_text = true;
  for (int at = 0; at < segment.token_count; ++at) {
    positions.push_back(rope_position_of(segment.first_position + at));
    is_text &= !image_around(segment.first_position + at);
  }
  if (is_text) {
    segment.rope_shift = positions[0][0] - segment.first_position;
  } else {
    segment.rope_positions = positions;
  }
}

std::vector<float> Rig::input_of(int sequence, int position, int width) {
  return random_floats(width, sequence * 10000 + position);
}

PageId Rig::new_page() {
  const PageId page = free_pages_.at(free_pages_.size() - 1);
  free_pages_.pop_back();
  return page;
}

// Every other block starts in the state of the one before, where that is allowed.
void Rig::extend_states(Sequence& sequence, bool may_overwrite) {
  std::vector<StateSpan>& spans = sequence.states;
  if (spans.empty()) spans.push_back({0, next_state_++});
  for (int block = spans.back().last_block + 1; block <= sequence.length / kPageTokens; ++block) {
    if (may_overwrite && block % 2 == 0) {
      spans.back().last_block = block;
    } else {
      spans.push_back({block, next_state_++});
    }
  }
}

void Rig::fork(int parent, int child) {
  Sequence& copy = sequences_[child] = sequences_.at(parent);
  state_copies_.push_back({copy.states.back().state, next_state_});
  copy.states = {{copy.length / kPageTokens, next_state_++}};
  if (copy.length % kPageTokens == 0) return;
  for (std::vector<PageId>& table : copy.tables) {
    copies_.push_back({table.back(), new_page()});
    table.back() = copies_.back().to;
  }
}

void Rig::release(int sequence) {
  for (const std::vector<PageId>& table : sequences_.at(sequence).tables) {
    free_pages_.push_back(table.back());
  }
  sequences_.erase(sequence);
}

std::vector<float> Rig::step(const std::vector<Feed>& feeds) {
  const auto* input = std::get_if<program::Input>(&program_.body.ops.front());
  std::vector<float> inputs;
  std::vector<std::vector<RopePosition>> positions(feeds.size());
  Batch batch{.copies = std::exchange(copies_, {}),
              .state_copies = std::exchange(state_copies_, {})};
  for (const Feed& feed : feeds) {
    Sequence& sequence = sequences_[feed.sequence];
    const int first = std::exchange(sequence.length, sequence.length + feed.tokens);
    sequence.tables.resize(program_.cache.groups.size());
    for (size_t group = 0; group < sequence.tables.size(); ++group) {
      std::vector<PageId>& table = sequence.tables[group];
      while (std::ssize(table) * kPageTokens < sequence.length) table.push_back(new_page());
      const program::Window& window = program_.cache.groups[group].window;
      for (int block = ceil_div(window.sink_tokens, kPageTokens);
           block < window.first_visible(first) / kPageTokens; ++block) {
        table[block] = kNoPage;
      }
    }
    extend_states(sequence, !feed.is_rejected);
    batch.segments.push_back({first, feed.tokens, sequence.tables, sequence.states});
    batch.segments.back().adapter = adapter_of(feed.sequence);
    add_images(batch.segments.back(), positions[batch.segments.size() - 1]);
    for (int position = first; position < sequence.length; ++position) {
      batch.tokens.push_back((7 * position + feed.sequence) % kTokenIds);
      if (input == nullptr) continue;
      const std::vector<float> row = input_of(feed.sequence + (feed.is_rejected ? 100 : 0),
                                              position, program_[input->out].width);
      inputs.insert(inputs.end(), row.begin(), row.end());
    }
  }
  batch.input = inputs;
  executor_->submit(batch);
  executor_->wait();
  for (const Feed& feed : feeds) {
    if (!feed.is_rejected) continue;
    Sequence& sequence = sequences_[feed.sequence];
    sequence.length -= feed.tokens;
    while (sequence.states.back().last_block > sequence.length / kPageTokens) {
      sequence.states.pop_back();
    }
  }

  std::vector<float> results;
  for (int first = 0; first < std::ssize(batch.tokens); first += picked_rows_) {
    std::vector<int> rows(std::min<size_t>(picked_rows_, batch.tokens.size() - first));
    std::iota(rows.begin(), rows.end(), first);
    executor_->pick(rows);
    const Rows out = executor_->read("out");
    for (int row = 0; row < std::ssize(rows); ++row) {
      results.insert(results.end(), out[row].begin(), out[row].end());
    }
  }
  return results;
}

void append(std::vector<float>& all, const std::vector<float>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

std::vector<float> steps_of_many_adapters(Rig& rig) {
  std::vector<float> all = rig.step({{0, 5}, {1, 1}, {2, 3}, {3, 2}, {4, 1}, {5, 61}, {6, 2}});
  append(all, rig.step({{3, 1}, {0, 1}, {1, 1}, {5, 1}}));
  append(all, rig.step({{2, 1}}));
  return all;
}

std::vector<float> steps_of_many_sizes(Rig& rig) {
  std::vector<float> all;
  for (const int tokens : {67, 1, 2, 3, 4, 5, 9}) append(all, rig.step({{0, tokens}}));
  return all;
}

std::vector<float> whole_sequences(Rig& rig) {
  std::vector<float> all = rig.step({{0, 17}, {1, 260}, {2, 1}, {3, 32}});
  append(all, rig.step({{4, 129}}));
  return all;
}

std::vector<float> a_busy_server(Rig& rig) {
  std::vector<float> all = rig.step({{0, 130}, {1, 5}});
  append(all, rig.step({{0, 140}}));
  append(all, rig.step({{0, 1}}));
  for (const int sample : {2, 3, 4}) rig.fork(0, sample);
  append(all, rig.step({{2, 1}, {1, 40}, {0, 3}, {3, 20}, {4, 1}}));
  append(all, rig.step({{3, 1}, {4, 1}, {2, 1}}));
  return all;
}

std::vector<float> a_server_that_reuses_pages(Rig& rig) {
  std::vector<float> all = a_busy_server(rig);
  rig.release(1);
  append(all, rig.step({{5, 2}}));
  return all;
}

}  // namespace plait::backend
