// What every back end works out from a token's position.
#pragma once
#include <algorithm>
#include <cstdlib>

#include "backend/backend.h"

namespace plait::backend {

// The positions that a token attends to in one pass, from `first` to `last`. There may be none.
struct Visible {
  int first;
  int last;
  int from;  // The token sees them from this position.
};

// Returns the run that fills a position, if there is one.
const ImageRun* image_at(const Segment& segment, int position);

// Gives where the segment's part of that run starts, or else the position itself.
int first_of_image(const Segment& segment, int position);

// The last position that any of the segment's tokens may see.
inline int last_seen_by(const Segment& segment) {
  return std::max(segment.first_position + segment.token_count, segment.end_seen) - 1;
}

// What an Attention op's tokens see.
struct Mask {
  explicit Mask(const program::Attention::Shape& shape)
      : window(shape.window),
        causal(shape.causal),
        sees_whole_images(shape.sees_whole_images),
        images_pass_window(shape.images_pass_window && window.sink_tokens == 0) {}

  Visible around(const Segment& segment, int position) const {
    int first = window.first_visible(position);
    if (images_pass_window) first = std::min(first, first_of_image(segment, position));
    if (causal) {
      return {first, sees_whole_images ? last_of_image(segment, position) : position, position};
    }
    int last = last_seen_by(segment);
    if (window.size > 0) last = std::min(last, position + window.size - 1);
    return {std::max(first, segment.first_seen), last, position};
  }
  // A window's sink tokens are a second pass, which sees them as if they came right before it.
  Visible sinks(int position) const {
    return {0, window.visible_sinks(position) - 1,
            std::min(position, window.sink_tokens + window.size - 1)};
  }
  bool operator==(const Mask&) const = default;

  program::Window window;
  bool causal;
  bool sees_whole_images;
  bool images_pass_window;

 private:
  static int last_of_image(const Segment& segment, int position);
};

// `table` has the bias's table, if there is one. `head` counts among the op's own.
inline float position_bias(const program::PositionBias& bias, const float* table, int head,
                           int offset) {
  head += bias.first_head;
  if (table == nullptr) return -bias.slopes[head] * static_cast<float>(std::abs(offset));
  const int reach = static_cast<int>(bias.buckets.size() / 2);
  return table[bias.buckets[reach + std::clamp(offset, -reach, reach)] * bias.table_heads + head];
}

// The recurrent state that holds a block of 16 positions.
PageId state_of(const Segment& segment, int block);

// Writes the cosines of the RoPE angles at one of the segment's positions, and then the sines. The
// last float of `out` gets the factor of the query.
void write_rotation(const program::Rope& rope, const Segment& segment, int position,
                    std::span<float> out);

// The floats that write_rotation() needs for any of the program's ropes.
int rotation_floats(const program::Program& program);

// What write_rotation() wrote.
struct Rotation {
  std::span<const float> cosines_and_sines;
  bool interleaved;
  float query_factor;
};

}  // namespace plait::backend
