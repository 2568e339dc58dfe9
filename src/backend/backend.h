// The seam between the engine and the hardware.
#pragma once
#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/types.h"
#include "program/program.h"

namespace plait::backend {

// A state is all that the recurrent ops remember of one sequence: how things stood at the start of
// a block of 16 positions, and what each of the block's tokens has added. So a segment may start at
// any position of that block that was reached before. A block's last token makes the start of the
// next, in the next block's state, which may be the same one.
struct StateSpan {
  int last_block;  // The span starts after the one before it.
  PageId state;    // States are numbered apart from pages.
};

// For an executor that runs one sequence at a time and never goes back, but to position 0.
inline constexpr std::array<StateSpan, 1> kLoneState = {{{std::numeric_limits<int>::max(), 0}}};

// Consecutive tokens of one sequence. A sequence has at most one segment in a batch.
struct Segment {
  int first_position;
  int token_count;
  // For each cache group, the page of every 16 positions from 0. Pages that none of the tokens
  // can see may be kNoPage. A segment may read pages that another one in the batch writes.
  std::span<const std::vector<PageId>> page_tables;
  // For a recurrent program. They reach to the position after the segment, and no other segment in
  // the batch uses them.
  std::span<const StateSpan> states;
};

struct PageCopy {
  PageId from;
  PageId to;
};

// One step's work. Row i of the step is tokens[i]; the segments cover the rows in order.
struct Batch {
  std::vector<TokenId> tokens;
  std::vector<Segment> segments;
  std::vector<PageCopy> copies;        // Made first, in order.
  std::span<const float> input;        // For a program with an Input op: its rows, back to back.
  std::vector<PageCopy> state_copies;  // As `copies`.

  void clear() {
    tokens.clear();
    segments.clear();
    copies.clear();
    state_copies.clear();
  }
};

// Rows of floats in the executor's own memory. The caller may overwrite them.
struct Rows {
  float* data;
  int width;
  int stride;

  std::span<float> operator[](int row) const {
    return {data + std::int64_t{row} * stride, static_cast<size_t>(width)};
  }
};

class Peers;

enum class CacheType { f32, f16, q8 };

// The sizes that an executor is built for. It allocates nothing afterwards.
struct Capacity {
  int step_tokens;  // In one batch.
  int picked_rows;  // In one call of pick().
  int pages;        // Ids run from 0. In main memory, a page takes up room only once it is used.
  CacheType cache_type = CacheType::f16;
  int states = 1;          // For a recurrent program. Numbered and touched as pages are.
  int context_tokens = 0;  // No sequence is longer. 0: as many as the pages hold.
  Peers* peers = nullptr;  // For a program with Join ops. Must outlive the executor.
  int segments = 0;        // In one batch. 0: as many as its tokens.
};

struct Footprint {
  std::int64_t weights_bytes;
  std::int64_t buffers_bytes;      // Does not depend on Capacity::pages.
  std::int64_t page_bytes;         // Of each page.
  std::int64_t state_bytes;        // Of each state. 0 unless the program is recurrent.
  std::int64_t staging_bytes = 0;  // What a GPU's back end takes of main memory, beside the above.
  // What the limit on the size of a GPU's buffers allows.
  int most_pages = std::numeric_limits<int>::max();
  int most_states = std::numeric_limits<int>::max();
};

// Asks for the best tokens of a picked row. A token's score is its logit times `scale`, plus
// sampling::Noise::at() if there is a key.
struct Nomination {
  static constexpr int kMaxTokens = 64;

  int row;  // Among those picked.
  int ids;  // Only those below this are listed or weighed.
  int count;
  float scale;
  std::optional<std::uint64_t> noise_key;
};

struct Nominee {
  TokenId token;
  float logit;  // The very bits that read() gives.
};

// `rest` and `log_weight` may be off by 0.001 plus a millionth of their size.
struct Shortlist {
  // In any order, each once. The nearer they are to the best `count`, the less often rows are read.
  std::span<const Nominee> nominees;
  float rest;        // No token that is left out scores higher. -infinity if none is.
  float log_weight;  // log(sum of exp(logit * scale)). Not finite if a logit is NaN or +infinity.
};

// A compiled program bound to weights, buffers and a KV cache. A row's results depend only on its
// own sequence's tokens, never on what else is in the batch or on how the tokens were chunked.
class Executor {
 public:
  virtual ~Executor() = default;

  // Starts the body. The batch, and what it points to, must stay as they are until wait() returns.
  // The calls below need no wait() before them: without one, a GPU goes straight on to their work.
  virtual void submit(const Batch& batch) = 0;
  virtual void wait() = 0;

  // Runs the head on some rows of the last batch. May be called any number of times.
  virtual void pick(std::span<const int> rows) = 0;

  // The named output of the last batch or, if it is for picked rows, of the last pick().
  virtual Rows read(std::string_view output) = 0;

  // Spares the copy of whole rows from another memory. Takes at most Capacity::picked_rows
  // nominations, and gives a list for each that lasts until the next call, or none at all if read()
  // is as cheap.
  virtual std::span<const Shortlist> shortlist(std::string_view /*output*/,
                                               std::span<const Nomination> /*nominations*/) {
    return {};
  }
};

// A program's weights in a back end's memory.
class Weights {
 public:
  virtual ~Weights() = default;
};

// What the hardware can do at best. 0 if it is not known.
struct Roofline {
  double read_bytes_per_second = 0;
  double integer_ops_per_second = 0;  // A multiply-add counts as two.
};

class Backend {
 public:
  using Progress = std::function<void(std::int64_t loaded_bytes, std::int64_t total_bytes)>;

  virtual ~Backend() = default;

  virtual std::string description() const = 0;  // Such as "CPU, AVX2, 8 threads".

  // Takes about a second, and up to `spare_bytes` of memory meanwhile.
  virtual Roofline measure_roofline(std::int64_t /*spare_bytes*/) { return {}; }

  // Exactly what load() and bind() would take. Needs no weights.
  virtual Footprint footprint(const program::Program& program, const Capacity& capacity) const = 0;

  // The same, for a back end that is made of others, by the place that it is taken from: rank after
  // rank, main memory and then any GPU's. Staging counts among main memory's buffers.
  virtual std::vector<Footprint> footprints(const program::Program& program,
                                            const Capacity& capacity) const {
    return {footprint(program, capacity)};
  }

  // `progress` may be empty, and is called from one thread at a time.
  virtual std::shared_ptr<const Weights> load(const program::Program& program,
                                              const program::WeightSource& source,
                                              const Progress& progress) = 0;

  // Programs with the same list of weights may share them. The executor copies the program, and
  // must not outlive the back end.
  virtual std::unique_ptr<Executor> bind(const program::Program& program,
                                         std::shared_ptr<const Weights> weights,
                                         const Capacity& capacity) = 0;
};

}  // namespace plait::backend
