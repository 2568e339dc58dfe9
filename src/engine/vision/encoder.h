// Runs a vision tower: turns one image at a time into rows, in slices of bounded time.
//
// The tower's encoder runs in passes over a tile's rows (program/split_passes.h), so a slice may
// end after any row of any layer. Between slices it keeps the residual stream, and one layer's keys
// and values, on the device. A tile's rows have the same bits however the work is sliced.
#pragma once
#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"
#include "image/processor.h"
#include "models/vision/tower.h"

namespace plait::engine {

// It is for one thread at a time, and starts none. With ranks, it runs on the caller's rank alone.
class ImageEncoder {
 public:
  struct Sizes {
    image::Bounds bounds;  // No image's layout goes beyond them.
    bool on_cpu = false;   // The tower stays off the back end's GPU.
  };

  // Returns all that an encoder takes, for main memory and then for the GPU, if the back end has
  // one. Only weights_bytes and buffers_bytes are set. The tiles and the results are the caller's.
  static std::vector<backend::Footprint> footprints(const backend::Backend& backend,
                                                    const models::Tower& tower, const Sizes& sizes);
  static int row_width(const models::Tower& tower);  // The floats that it makes for each token.

  // Loads the weights. The back end, the pool and the tower must outlive the encoder.
  ImageEncoder(backend::Backend& backend, ThreadPool& pool, const models::Tower& tower,
               const Sizes& sizes, const program::WeightSource& source,
               const backend::Backend::Progress& progress = {});
  ~ImageEncoder();

  // Starts on an image, and abandons any other. `rows` gets row_width() floats for each of the
  // layout's tokens, as backend::ImageRun takes them. Only advance() writes to it.
  void start(image::Layout layout, std::vector<image::Tile> tiles, std::span<float> rows);

  // Works for about this long, and at least on a few rows of one layer. Returns whether the image
  // is done. If it throws, the image is abandoned.
  using ReadClock = std::function<std::chrono::steady_clock::time_point()>;
  bool advance(std::chrono::duration<double> time,
               const ReadClock& now = std::chrono::steady_clock::now);

  void abandon();  // Frees the tiles, as the end of an image does.
  bool is_busy() const;

 private:
  class Work;
  std::unique_ptr<Work> work_;
};

}  // namespace plait::engine
