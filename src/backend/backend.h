// The interface between the engine and the hardware.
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

// A state is all that the recurrent ops remember of one sequence: a snapshot at the start of a
// block of 16 positions, and a journal of what each of the block's tokens has added. So a segment
// may start at any position of that block that was reached before. A block's last token writes the
// next block's snapshot into that block's state, which may be the same state.
struct StateSpan {
  int last_block;  // The span starts after the one before it.
  PageId state;    // States are numbered apart from pages.
};

// This serves an executor that runs one sequence at a time and rewinds only to position 0.
inline constexpr std::array<StateSpan, 1> kLoneState = {{{std::numeric_limits<int>::max(), 0}}};

inline constexpr int kNoAdapter = 0;

// Consecutive tokens of a sequence that an image fills, for the program's ImageInput ops.
struct ImageRun {
  int first_position;
  int token_count;
  // A row for each of those tokens, back to back, of at least Program::image_width(). Only the rows
  // of a segment's own tokens are read.
  std::span<const float> rows;

  int end() const { return first_position + token_count; }
  std::span<const float> row(int position) const {
    const size_t width = rows.size() / token_count;
    return rows.subspan((position - first_position) * width, width);
  }
};

using RopePosition = std::array<int, program::Rope::kAxes>;

// Consecutive tokens of one sequence. A sequence has at most one segment in a batch, unless its
// program has passes.
struct Segment {
  int first_position;
  int token_count;
  // The block tables of paged attention: for each cache group, the page of every 16 positions from
  // 0. Pages that none of the tokens can see may be kNoPage. A segment may read pages that another
  // one in the batch writes.
  std::span<const std::vector<PageId>> page_tables;
  // A recurrent program's states. They reach to the position after the segment, and no other
  // segment in the batch uses them.
  std::span<const StateSpan> states;
  // Selects Rope::long_frequencies. It must be the same for all positions that share the pages.
  bool long_rope = false;
  int adapter = kNoAdapter;  // Selects the LowRankUpdates. The same holds for it.

  // These ascend, and may reach beyond the segment or lie outside it. But if any attention
  // `sees_whole_images`, the segment must not end within one. The tokens that they fill still need
  // ids that are in the vocabulary.
  std::span<const ImageRun> images = {};
  // Where RoPE puts each of the segment's tokens. If this is empty, a token is at its position plus
  // `rope_shift` on every axis. Neither moves it in the cache, or changes what it sees.
  std::span<const RopePosition> rope_positions = {};
  int rope_shift = 0;
  // For a program with passes: the segment's tokens see these positions, which include their own.
  int first_seen = 0;
  int end_seen = 0;
};

struct PageCopy {
  PageId from;
  PageId to;
};

enum class PageKind { kv, state };

// A page or a state, and Executor::saved_bytes() of main memory for its contents.
struct SavedPage {
  PageId id;
  std::byte* bytes;
};

// In a batch of Executor::top_k_and_submit(), this stands for the token of that request's draw.
constexpr TokenId drawn_token(int request) { return -1 - request; }

// One step's work. Row i of the step is tokens[i]; the segments cover the rows in order.
struct Batch {
  std::vector<TokenId> tokens;
  std::vector<Segment> segments;
  std::vector<PageCopy> copies;        // Made first, in order.
  std::span<const float> input;        // For a program with an Input op: its rows, back to back.
  std::vector<PageCopy> state_copies;  // These work as `copies` do, on recurrent states.
  int pass = 0;                        // For a program with passes: the one that runs.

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

class Communicator;

// Computes a program's Offload ops in main memory.
class Offloader {
 public:
  virtual ~Offloader() = default;

  virtual Rows run(const program::Offload& op, int rows, const Rows& in) = 0;
};

enum class CacheType { f32, f16, q8 };

// Where a program's layers run. The memory plan decides it, and only the split back end reads it.
struct Placement {
  int cpu_layers = 0;  // This many of the first layers stay off the GPU.
  // Of the GPU's layers that have routed experts, this many of the first leave them to the CPU.
  int cpu_experts = 0;
};

// The sizes that an executor is built for. It allocates nothing afterwards.
struct Capacity {
  int step_tokens;  // The max tokens in one batch.
  int picked_rows;  // The max rows in one call of pick().
  int pages;        // Ids run from 0. In main memory, a page takes up room only once it is used.
  CacheType cache_type = CacheType::f16;
  int states = 1;          // A recurrent program's states are numbered and touched as pages are.
  int context_tokens = 0;  // No sequence is longer. 0 means as many as the pages hold.
  // A program with AllGather ops needs one. It must outlive the executor.
  Communicator* communicator = nullptr;
  int segments = 0;  // The max segments in one batch. 0 means as many as its tokens.
  Placement placement = {};
  // A program with Offload ops needs one. It must outlive the executor.
  Offloader* offloader = nullptr;
  bool saves_pages = false;  // Executor::save() and restore() will be called.
};

struct Footprint {
  std::int64_t weights_bytes;
  std::int64_t buffers_bytes;      // This does not depend on Capacity::pages.
  std::int64_t page_bytes;         // The size of one page.
  std::int64_t state_bytes;        // The size of one state, or 0 unless the program is recurrent.
  std::int64_t staging_bytes = 0;  // A GPU's back end also takes this much main memory.
  // A GPU's limit on the size of one buffer sets these bounds.
  int max_pages = std::numeric_limits<int>::max();
  int max_states = std::numeric_limits<int>::max();
};

// Asks a device for the top-k tokens of a picked row. A token's score is its logit times `scale`,
// plus its Gumbel noise (sampling::Noise::at) if there is a key.
struct TopKRequest {
  static constexpr int kMaxK = 64;

  // How the device draws a token of its own from the candidates, which are filtered and then get
  // noise. With a `top_k` of 1, it takes the best score as it is. 0 is no limit.
  struct Draw {
    int top_k = 1;
    float top_p = 1;
    float min_p = 0;
    std::uint64_t noise_key = 0;
  };

  int row;    // An index into the picked rows.
  int ids;    // Only the token ids below this are considered.
  int count;  // The k of top-k.
  float scale;
  std::optional<std::uint64_t> noise_key;
  // Unless it is empty, only tokens whose bit is set are considered: bit id % 32 of word id / 32.
  std::span<const std::uint32_t> allowed = {};
  TokenId token = 0;  // Its logit comes back too.
  Draw draw = {};
};

struct Candidate {
  TokenId token;
  float logit;  // It has the same bits that read() gives.
};

// An approximate top-k, with bounds from which the sampler can tell whether it suffices.
// `max_omitted` and `log_sum_exp` may be off by 0.001 plus a millionth of their size.
struct TopK {
  // They are distinct, and in any order. The nearer they are to the true top-k, the less often the
  // whole row has to be read.
  std::span<const Candidate> candidates;
  float max_omitted;  // No omitted token scores higher. It is -infinity if none is omitted.
  // It sums over logit * scale, and is not finite if a logit is NaN or +infinity, even one that is
  // not allowed. The same row and request always give the same bits.
  double log_sum_exp;
  float logit = 0;    // That of the request's token.
  TokenId drawn = 0;  // Only top_k_and_submit() sets it. It is nearly always the sampler's token.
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

  // Runs the output stage on some rows of the last batch. May be called any number of times.
  virtual void pick(std::span<const int> rows) = 0;

  // Returns the named output of the last batch or, if it is for picked rows, of the last pick().
  virtual Rows read(std::string_view output) = 0;
  // As read(), but only the listed rows, which must ascend, are sure to be filled in.
  virtual Rows read_some(std::string_view output, std::span<const int> /*rows*/) {
    return read(output);
  }

  // Selects candidates on the device, so that whole rows of logits need not be copied from it.
  // Takes at most Capacity::picked_rows requests, and returns a list for each that lasts until the
  // next call. Returns no lists if read() is as cheap.
  virtual std::span<const TopK> top_k(std::string_view /*output*/,
                                      std::span<const TopKRequest> /*requests*/) {
    return {};
  }

  // Whether submit() leaves the host free, and needs nothing of the batch once it has returned. The
  // next batch may then be submitted without a wait(), and the last pick() can still be read.
  virtual bool can_queue() const { return false; }
  // Only if can_queue(). It is top_k(), but submits `next` before it waits, so the device does not
  // stand idle while the host samples. `next` may hold drawn_token()s. There must be a request.
  virtual std::span<const TopK> top_k_and_submit(std::string_view /*output*/,
                                                 std::span<const TopKRequest> /*requests*/,
                                                 const Batch& /*next*/) {
    return {};
  }

  // Does now what would otherwise delay the first step of each size, such as compiling kernels.
  virtual void warm_up() {}

  // These copy pages or states to and from main memory, after all that was submitted, and wait for
  // that. The bytes mean something only to an executor of the same program and kind.
  virtual std::int64_t saved_bytes(PageKind /*kind*/) const { return 0; }
  virtual void save(PageKind /*kind*/, std::span<const SavedPage> /*pages*/) {}
  virtual void restore(PageKind /*kind*/, std::span<const SavedPage> /*pages*/) {}
};

// A program's weights in a back end's memory.
class Weights {
 public:
  virtual ~Weights() = default;
};

// The hardware's peak rates. A rate is 0 if it is not known.
struct Roofline {
  double read_bytes_per_second = 0;
  double integer_ops_per_second = 0;  // A multiply-add counts as two.
};

class Backend {
 public:
  using Progress = std::function<void(std::int64_t loaded_bytes, std::int64_t total_bytes)>;

  struct LoadOptions {
    Progress progress;  // It may be empty, and is called from one thread at a time.
    Placement placement =
        {};  // It must equal that of the Capacity that the weights are bound with.
    // It has the borrowed weights, which must be vocabulary tables on the device that uses them.
    std::shared_ptr<const Weights> lender = nullptr;
  };

  virtual ~Backend() = default;

  virtual std::string description() const = 0;  // Such as "CPU, AVX2, 8 threads".

  // A back end that spans ranks has one for this process alone, which runs a whole program.
  virtual Backend* of_this_rank() const { return nullptr; }

  // Takes about a second, and up to `spare_bytes` of memory meanwhile.
  virtual Roofline measure_roofline(std::int64_t /*spare_bytes*/) { return {}; }

  // Returns exactly what load() and bind() would take. Needs no weights.
  virtual Footprint footprint(const program::Program& program, const Capacity& capacity) const = 0;

  // Breaks the footprint down by device, for a back end that wraps others. Each rank has an entry
  // for main memory and then one for its GPU, if any. Staging counts among main memory's buffers.
  virtual std::vector<Footprint> footprints(const program::Program& program,
                                            const Capacity& capacity) const {
    return {footprint(program, capacity)};
  }

  virtual std::shared_ptr<const Weights> load(const program::Program& program,
                                              const program::WeightSource& source,
                                              const LoadOptions& options) = 0;

  // Programs with the same list of weights may share them. The executor copies the program, and
  // must not outlive the back end.
  virtual std::unique_ptr<Executor> bind(const program::Program& program,
                                         std::shared_ptr<const Weights> weights,
                                         const Capacity& capacity) = 0;
};

}  // namespace plait::backend
