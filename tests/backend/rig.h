// Runs a program on a back end with random weights and inputs, the same for every back end.
#pragma once
#include <array>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "backend/backend.h"

namespace plait::backend {

class RandomWeights : public program::WeightSource {
 public:
  // Every byte of the quants is `quant_byte`, if that is not negative.
  explicit RandomWeights(int quant_byte = -1) : quant_byte_(quant_byte) {}

  void read(const program::Weight& weight, int first_panel,
            std::span<std::byte> out) const override;

  std::vector<float> row(const program::Weight& weight, int index) const;

 private:
  int quant_byte_;
};

std::vector<float> random_floats(size_t count, unsigned seed);

// A sequence's next tokens. A token's id and input row depend only on its position and on the
// sequence that first computed it.
struct Feed {
  int sequence;
  int tokens;
  bool is_rejected = false;  // Its inputs are not the sequence's own, and it is taken back.
};

// Adapter 5 updates nothing, and a GPU takes 23 in another dispatch than 1.
inline int adapter_of(int sequence) { return std::array{1, 23, kNoAdapter, 2, 5}[sequence % 5]; }

// Images fill the same positions of every sequence. Their rows depend only on the position.
inline constexpr std::array<std::pair<int, int>, 3> kImagePositions = {
    {{2, 5}, {7, 40}, {140, 269}}};
std::optional<std::pair<int, int>> image_around(int position);
std::vector<float> image_row(int position, int width);
RopePosition rope_position_of(int position);  // It is only for ropes that have axes.

// Attention that is `in_windows` has a window end at each of these.
inline constexpr std::array kWindowEnds = {4, 68, 120, 140};

// Runs a program that has passes on sequence 0, to the last window's end. Steps have up to
// `step_rows`, and come last first. Returns the output named "out".
std::vector<float> run_in_passes(Backend& backend, const program::Program& split, int step_rows,
                                 CacheType cache = CacheType::f16);

class Rig {
 public:
  Rig(Backend& backend, const program::Program& compiled, const program::WeightSource& weights,
      CacheType cache_type = CacheType::f16);
  Rig(Backend& backend, const program::Program& compiled, const program::WeightSource& weights,
      const Capacity& capacity);

  // Returns the output named "out", for each token in turn.
  std::vector<float> step(const std::vector<Feed>& feeds);

  // Shares the parent's whole pages, and copies the last one if it has room left. Copies its state.
  void fork(int parent, int child);

  // Ends a sequence. The next one gets its last pages, with the cache groups in reverse order.
  void release(int sequence);

  static std::vector<float> input_of(int sequence, int position, int width);

 private:
  struct Sequence {
    int length = 0;
    std::vector<std::vector<PageId>> tables;
    std::vector<StateSpan> states;
  };

  PageId new_page();
  void add_images(Segment& segment, std::vector<RopePosition>& positions) const;
  void extend_states(Sequence& sequence, bool may_overwrite);

  program::Program program_;
  int picked_rows_;
  std::unique_ptr<Executor> executor_;
  std::map<int, Sequence> sequences_;
  std::vector<PageId> free_pages_;
  std::vector<PageCopy> copies_;
  std::vector<PageCopy> state_copies_;
  PageId next_state_ = 0;
  std::vector<float> image_rows_;
  std::vector<ImageRun> images_;
};

void append(std::vector<float>& all, const std::vector<float>& more);

std::vector<float> steps_of_many_sizes(Rig& rig);
std::vector<float> steps_of_many_adapters(Rig& rig);
std::vector<float> whole_sequences(Rig& rig);  // An encoder takes only such steps.
// Runs prompts that cross KV splits, samples that share them, and both in one step.
std::vector<float> a_busy_server(Rig& rig);
// The same, and then a sequence whose pages hold what other cache groups left in them.
std::vector<float> a_server_that_reuses_pages(Rig& rig);

}  // namespace plait::backend
