#include "backend/gpu/step_table.h"

#include <algorithm>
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
    : program_(program), plan_(plan) {
  runs_.reserve(plan.body.chunk_rows);
  tiles_.reserve(plan.body.chunk_rows);
}

void StepTableWriter::write_picks(std::span<const int> rows, std::span<int> table) {
  const auto count = static_cast<int>(rows.size());
  table[kStepRows] = count;
  table[kStepWords] = row_record(count);
  for (int row = 0; row < count; ++row) table[row_record(row) + kRowToken] = rows[row];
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
  table[kStepRows] = rows_;
  table[kStepWords] = used_;
  table[kStepRuns] = runs;
  table[kStepRunsAt] = runs_at;
  table[kStepMasksAt] = masks_at;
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
  for (int group = 0; group < std::ssize(program_.cache.group_windows); ++group) {
    table_[record + kRunPagesAt + group] = write_pages(run, group);
  }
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

int StepTableWriter::write_pages(const Run& run, int cache_group) {
  const std::vector<PageId>& pages = run.segment->page_tables[cache_group];
  const int first =
      first_visible_position(run.position, program_.cache.group_windows[cache_group]) / kPageTokens;
  const int count = run.last_of_segment() / kPageTokens + 1 - first;
  PLAIT_CHECK(first + count <= std::ssize(pages));
  const int start = reserve(count);
  std::copy_n(&pages[first], count, &table_[start]);
  return start - first;
}

void StepTableWriter::find_tiles(const MaskKind& mask) {
  tiles_.clear();
  for (const Run& run : runs_) {
    for (int done = 0; done < run.rows; done += plan_.tile_rows) {
      const int rows = std::min(plan_.tile_rows, run.rows - done);
      const int last_seen = mask.causal ? run.position + done + rows - 1 : run.last_of_segment();
      const int first = first_visible_position(run.position + done, mask.window) / kSplitTokens;
      tiles_.push_back({run.first_row + done, rows, first, last_seen / kSplitTokens + 1 - first,
                        run.rows <= kMaxSplitRunLength});
    }
  }
}

// This is 1 unless slots are short. A step waits for its longest item, so a shortage is spread over
// all long tiles, by bisection.
int StepTableWriter::min_splits_in_turn() const {
  const auto fits = [&](int in_turn) {
    std::int64_t slots = 0;
    for (const QueryTile& tile : tiles_) slots += std::int64_t{tile.items(in_turn)} * tile.rows;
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
// that choice changes no bit. That is why only a tile's first item may take several.
void StepTableWriter::write_mask(const MaskKind& mask, int record, ShapeClass& shape) {
  const int merges_at = reserve(rows_ * kMergeWords);
  table_[record + kMaskMergesAt] = merges_at;
  table_[record + kMaskItemsAt] = used_;
  find_tiles(mask);
  const int in_turn = min_splits_in_turn();
  int items = 0;
  int slots = 0;
  for (const QueryTile& tile : tiles_) {
    const int parts = tile.items(in_turn);
    const int leading = tile.splits + 1 - parts;
    for (int row = 0; row < tile.rows; ++row) {
      const int merge = merges_at + (tile.first_row + row) * kMergeWords;
      table_[merge + kMergeFirstSlot] = slots + row;
      table_[merge + kMergeSlots] = parts;
      table_[merge + kMergeSlotStep] = tile.rows;
    }
    for (int part = 0; part < parts; ++part, slots += tile.rows) {
      const int item = reserve(kItemWords);
      const int end = tile.first_split + leading + part;
      table_[item + kItemFirstRow] = tile.first_row;
      table_[item + kItemRows] = tile.rows;
      table_[item + kItemFirstSplit] = part == 0 ? tile.first_split : end - 1;
      table_[item + kItemEndSplit] = end;
      table_[item + kItemFirstSlot] = slots;
    }
    items += parts;
    shape.has_long_items |= leading > 1;
    raise_by_factors(shape.rounds, 2, ceil_div(leading, kRoundSplits));
  }
  table_[record + kMaskItems] = items;
  raise_by_factors(shape.items, 4, items);
}

int StepTableWriter::write_rotations() {
  const int start = used_;
  for (const program::Rope& rope : program_.ropes) {
    for (const Run& run : runs_) {
      for (int position = run.position; position < run.position + run.rows; ++position) {
        int* const words = table_.data() + reserve(plan_.rotation_words);
        write_rotation(rope, *run.segment, position, reinterpret_cast<float*>(words));
      }
    }
  }
  return start;
}

}  // namespace plait::backend::gpu
