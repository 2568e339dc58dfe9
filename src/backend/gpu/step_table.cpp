#include "backend/gpu/step_table.h"

#include <algorithm>
#include <array>
#include <bit>

#include "backend/arithmetic.h"
#include "backend/positions.h"
#include "base/error.h"

namespace plait::backend::gpu {
namespace {

// A longer run fills the GPU without flash decoding, which gives each KV split its own item. This
// is a token and the max drafts.
constexpr int kMaxSplitRunLength = 65;

void raise_by_factors(int& bound, int factor, int needed) {
  while (bound < needed) bound *= factor;
}

int row_record(int row) { return kStepHeaderWords + row * kRowWords; }

}  // namespace

int rows_class(int rows, int chunk_rows) {
  if (rows > chunk_rows) return round_up(rows, chunk_rows);
  return std::min(static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows))), chunk_rows);
}

StepTableWriter::StepTableWriter(const program::Program& program, const ExecutorPlan& plan)
    : program_(program), plan_(plan), rotations_(program) {
  runs_.reserve(plan.body.chunk_rows);
  tiles_.reserve(plan.body.chunk_rows);
}

void StepTableWriter::write_picks(std::span<const int> rows, std::span<int> table,
                                  std::span<const int> adapters) {
  const auto count = static_cast<int>(rows.size());
  table[kStepRows] = count;
  table[kStepWords] = row_record(count) + (adapters.empty() ? 0 : count);
  table[kStepAdaptersAt] = row_record(count);
  for (int row = 0; row < count; ++row) table[row_record(row) + kRowToken] = rows[row];
  if (adapters.empty()) return;
  for (int row = 0; row < count; ++row) table[row_record(count) + row] = adapters[rows[row]];
}

void StepTableWriter::write_chunk(const Batch& batch, int chunk, std::span<int> table,
                                  ShapeClass& shape) {
  const int first_row = chunk * plan_.body.chunk_rows;
  rows_ = std::min(static_cast<int>(batch.tokens.size()) - first_row, plan_.body.chunk_rows);
  table_ = table;
  used_ = row_record(rows_);
  find_runs(batch, first_row);
  const auto runs = static_cast<int>(runs_.size());
  if (program_.cache.is_recurrent()) raise_by_factors(shape.runs, 4, runs);

  const int runs_at = reserve(runs * plan_.run_words);
  for (int run = 0; run < runs; ++run) {
    write_run(runs_[run], runs_at + run * plan_.run_words,
              std::span(batch.tokens).subspan(first_row));
  }
  const auto masks = static_cast<int>(plan_.masks.size());
  const int masks_at = reserve(masks * kMaskWords);
  for (int mask = 0; mask < masks; ++mask) {
    write_mask(plan_.masks[mask], masks_at + mask * kMaskWords, shape);
  }
  table[kStepRotationsAt] = write_rotations();
  if (plan_.has_adapters) table[kStepAdaptersAt] = write_adapters();
  const int biases_at = reserve(static_cast<int>(plan_.bias_words.size()));
  std::ranges::copy(plan_.bias_words, table.begin() + biases_at);
  table[kStepBiasesAt] = biases_at;
  table[kStepRows] = rows_;
  table[kStepWords] = used_;
  table[kStepRuns] = runs;
  table[kStepRunsAt] = runs_at;
  table[kStepMasksAt] = masks_at;
}

void StepTableWriter::write_images(std::span<float> out) const {
  const int width = plan_.image_words - 1;
  for (const Run& run : runs_) {
    for (int at = 0; at < run.rows; ++at) {
      const std::span<float> row = out.subspan((run.first_row + at) * plan_.image_words);
      const ImageRun* image = image_at(*run.segment, run.position + at);
      row[0] = image != nullptr ? 1 : 0;
      if (image == nullptr) continue;
      const std::span<const float> given = image->row(run.position + at);
      PLAIT_CHECK(width <= std::ssize(given));
      std::copy_n(given.begin(), width, row.begin() + 1);
    }
  }
}

int StepTableWriter::reserve(int words) {
  used_ += words;
  PLAIT_CHECK(used_ <= std::ssize(table_));
  return used_ - words;
}

void StepTableWriter::find_runs(const Batch& batch, int first_row) {
  runs_.clear();
  int start = -first_row;  // The segment starts at this row of the chunk.
  for (const Segment& segment : batch.segments) {
    const int first = std::max(start, 0);
    const int end = std::min(start + segment.token_count, rows_);
    if (first < end) {
      runs_.push_back({&segment, first, end - first, segment.first_position + first - start});
    }
    start += segment.token_count;
  }
  PLAIT_CHECK(start + first_row == std::ssize(batch.tokens));
}

void StepTableWriter::write_run(const Run& run, int record, std::span<const TokenId> tokens) {
  table_[record + kRunFirstRow] = run.first_row;
  table_[record + kRunRows] = run.rows;
  table_[record + kRunLastPosition] = run.last_of_segment();
  for (int at = 0; at < run.rows; ++at) {
    const int row = row_record(run.first_row + at);
    table_[row + kRowToken] = tokens[run.first_row + at];
    table_[row + kRowPosition] = run.position + at;
    table_[row + kRowRunAt] = record;
  }
  if (program_.cache.is_recurrent()) table_[record + kRunStatesAt] = write_states(run);
  write_block_tables(run, record + kRunPagesAt);
}

// This and write_pages() return where the entry for position 0 would be.
int StepTableWriter::write_states(const Run& run) {
  const int first = run.position / kPageTokens;
  const int last = (run.position + run.rows) / kPageTokens;
  const int start = reserve(last + 1 - first) - first;
  for (int block = first; block <= last; ++block) {
    table_[start + block] = state_of(*run.segment, block);
  }
  for (int at = 0; at < run.rows; ++at) {
    const int block = (run.position + at) / kPageTokens;
    const PageId state = state_of(*run.segment, block);
    const bool is_overwritten = block < last && state_of(*run.segment, block + 1) == state;
    table_[row_record(run.first_row + at) + kRowJournal] = is_overwritten ? -1 : state;
  }
  return start;
}

int StepTableWriter::write_pages(std::span<const PageId> table, int first, int end) {
  PLAIT_CHECK(end <= std::ssize(table));
  const int start = reserve(end - first);
  std::copy_n(table.begin() + first, end - first, table_.begin() + start);
  return start - first;
}

void StepTableWriter::write_block_tables(const Run& run, int record) {
  const int end = last_seen_by(*run.segment) / kPageTokens + 1;
  for (size_t index = 0; index < program_.cache.groups.size(); ++index, record += kPasses) {
    const program::CacheGroup& group = program_.cache.groups[index];
    if (group.heads == 0) continue;
    const std::vector<PageId>& table = run.segment->page_tables[index];
    const int reach = std::min(group.window.first_visible(run.position),
                               first_of_image(*run.segment, run.position));
    const int first = std::max(reach, run.segment->first_seen);
    table_[record] = write_pages(table, first / kPageTokens, end);
    table_[record + kSinkPass] =
        write_pages(table, 0, std::min(ceil_div(group.window.sink_tokens, kPageTokens), end));
  }
}

// Returns where the first row's record is.
int StepTableWriter::write_visible(const Mask& mask, int pass) {
  const int start = used_;
  for (const Run& run : runs_) {
    for (int position = run.position; position < run.position + run.rows; ++position) {
      const Visible visible =
          pass == kSinkPass ? mask.sinks(position) : mask.around(*run.segment, position);
      const int record = reserve(kVisibleWords);
      table_[record + kVisibleFirst] = visible.first;
      table_[record + kVisibleLast] = visible.last;
      table_[record + kVisibleFrom] = visible.from;
    }
  }
  return start;
}

void StepTableWriter::find_tiles(const Mask& mask) {
  tiles_.clear();
  for (const Run& run : runs_) {
    for (int done = 0; done < run.rows; done += plan_.tile_rows) {
      const int rows = std::min(plan_.tile_rows, run.rows - done);
      const int last_position = run.position + done + rows - 1;
      const int first = mask.around(*run.segment, run.position + done).first / kSplitTokens;
      const int last = mask.around(*run.segment, last_position).last / kSplitTokens;
      tiles_.push_back({run.first_row + done, rows, first, last + 1 - first,
                        run.rows <= kMaxSplitRunLength,
                        ceil_div(mask.window.visible_sinks(last_position), kSplitTokens)});
    }
  }
}

// This is 1 unless slots are short. A step waits for its longest item, so a shortage is spread over
// all long tiles, by bisection.
int StepTableWriter::min_splits_in_turn() const {
  const auto fits = [&](int in_turn) {
    std::int64_t slots = 0;
    for (const QueryTile& tile : tiles_) {
      slots += std::int64_t{tile.items(in_turn) + (tile.sink_splits > 0)} * tile.rows;
    }
    return slots <= plan_.body.attention_slots;
  };
  int low = 1;
  int high = 1;
  for (const QueryTile& tile : tiles_) high = std::max(high, tile.splits);
  while (low < high) {
    if (const int middle = (low + high) / 2; fits(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// KV splits are merged one by one in ascending order, whether they run in parallel or in turn, so
// that choice changes no bit. That is why only a tile's first item may take several. The sink
// tokens are merged last, as one part.
void StepTableWriter::write_mask(const Mask& mask, int record, ShapeClass& shape) {
  const int merges_at = reserve(rows_ * kMergeWords);
  std::array<int, kPasses> visible_at{};
  for (int pass = 0; pass < passes_of(mask.window); ++pass) {
    visible_at[pass] = write_visible(mask, pass);
  }
  table_[record + kMaskMergesAt] = merges_at;
  table_[record + kMaskItemsAt] = used_;
  find_tiles(mask);
  const int in_turn = min_splits_in_turn();
  int items = 0;
  int slots = 0;
  const auto add_item = [&](const QueryTile& tile, int pass, int first_split, int splits) {
    const int item = reserve(kItemWords);
    table_[item + kItemFirstRow] = tile.first_row;
    table_[item + kItemRows] = tile.rows;
    table_[item + kItemFirstSplit] = first_split;
    table_[item + kItemEndSplit] = first_split + splits;
    table_[item + kItemFirstSlot] = slots;
    table_[item + kItemPass] = pass;
    table_[item + kItemVisibleAt] = visible_at[pass] + tile.first_row * kVisibleWords;
    ++items;
    slots += tile.rows;
    shape.has_long_items |= splits > 1;
    raise_by_factors(shape.rounds, 2, ceil_div(splits, kRoundSplits));
  };
  for (const QueryTile& tile : tiles_) {
    const int parts = tile.items(in_turn);
    for (int row = 0; row < tile.rows; ++row) {
      const int merge = merges_at + (tile.first_row + row) * kMergeWords;
      table_[merge + kMergeFirstSlot] = slots + row;
      table_[merge + kMergeSlots] = parts + (tile.sink_splits > 0);
      table_[merge + kMergeSlotStep] = tile.rows;
    }
    const int leading = tile.splits + 1 - parts;
    add_item(tile, 0, tile.first_split, leading);
    for (int split = leading; split < tile.splits; ++split) {
      add_item(tile, 0, tile.first_split + split, 1);
    }
    if (tile.sink_splits > 0) add_item(tile, kSinkPass, 0, tile.sink_splits);
  }
  table_[record + kMaskItems] = items;
  raise_by_factors(shape.items, 4, items);
}

int StepTableWriter::write_adapters() {
  const int start = reserve(rows_);
  for (const Run& run : runs_) {
    std::fill_n(&table_[start + run.first_row], run.rows, run.segment->adapter);
  }
  return start;
}

int StepTableWriter::write_rotations() {
  const int start = used_;
  for (int rope = 0; rope < std::ssize(program_.ropes); ++rope) {
    for (const Run& run : runs_) {
      for (int position = run.position; position < run.position + run.rows; ++position) {
        const std::span out(reinterpret_cast<float*>(table_.data() + reserve(plan_.rotation_words)),
                            plan_.rotation_words);
        rotations_.write(rope, *run.segment, position, out);
      }
    }
  }
  return start;
}

}  // namespace plait::backend::gpu
