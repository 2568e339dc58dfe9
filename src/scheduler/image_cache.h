// The embeddings that a vision tower has made of images, in a bounded amount of memory.
//
// An image stays whole until it is the least recently used (LRU) one and its room is needed. Then
// only its tail stays: the rows in its last block of positions. The prefix cache holds whole
// blocks, so those are all that another question about the image has to compute again.
#pragma once
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kv/image_run.h"

namespace plait::scheduler {

// One image's embeddings. Each holder of a shared_ptr to it has a claim, which keeps it from being
// evicted. One that is not ready lives only as long as its claims.
struct ImageRows {
  enum class State { wanted, encoding, ready };

  std::string salt;
  kv::ImageHash hash{};
  int rows = 0;
  int tail_row = 0;   // The tail's first.
  int first_row = 0;  // The rows before this one are not kept, or not wanted.
  State state = State::wanted;
  std::vector<float> values;  // The rows from `first_row` on, back to back.

  bool is_ready() const { return state == State::ready; }
  size_t width() const { return values.size() / (rows - first_row); }
  std::span<const float> read(int row, int count) const {
    return std::span(values).subspan((row - first_row) * width(), count * width());
  }
};

using ImageClaim = std::shared_ptr<ImageRows>;

class ImageCache {
 public:
  // Both are in rows. Every image must fit in the first.
  struct Capacity {
    int whole = 0;
    int tails = 0;
  };
  // An entry counts as at least this many rows, which bounds how many there are.
  static constexpr int kMinRows = kPageTokens;

  explicit ImageCache(Capacity capacity) : capacity_(capacity) {}

  // Claims the image of runs[0], from `row` on. The result may not be ready, and is then shared
  // with the other claims on that image under that salt.
  ImageClaim claim(std::string_view salt, kv::ImageRuns runs, int row);

  // Makes room for a wanted image, which is then being encoded. Gives false if claims are in the
  // way.
  [[nodiscard]] bool try_start(ImageRows& image);
  // `values` has the rows from `first_row` on, which may be more than were wanted.
  void finish(const ImageClaim& image, int first_row, std::vector<float> values);
  bool is_encoding() const;

 private:
  void keep_tail(ImageClaim image);

  Capacity capacity_;
  std::vector<std::weak_ptr<ImageRows>> unready_;
  std::vector<ImageClaim> whole_;  // In both, the least recently used comes first.
  std::vector<ImageClaim> tails_;
};

}  // namespace plait::scheduler
