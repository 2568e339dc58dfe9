// Makes the embeddings that the scheduler wants. A thread of its own decodes and resizes the next
// image, while the tower runs on the one before, in slices between the loop's steps.
#pragma once
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/memory_ledger.h"
#include "base/work_queue.h"
#include "engine/disk_cache/tail_store.h"
#include "engine/load/vision.h"
#include "engine/vision/encoder.h"
#include "engine/vision/spans.h"
#include "plait/engine.h"
#include "scheduler/scheduler.h"

namespace plait::engine {

// Only the loop's thread may use it.
class ImagePipeline {
 public:
  struct Requests {
    std::function<const RequestImage&(const scheduler::ImageJob& job)> image_of;
    // The scheduler has cancelled the request. With a field, its image is at fault.
    std::function<void(scheduler::RequestId request, std::string error, std::string field)> fail;
  };

  // Loads the tower. The device must outlive the pipeline.
  ImagePipeline(const ModelSpec& model, Device& device, Requests requests);

  void keep_tails_in(const kv::EntryFolder& folder, std::uint64_t identity) {
    tails_.emplace(folder, identity, ImageEncoder::row_width(vision_->tower));
  }
  // Call it before each plan(), and after any cancellation. If it throws, the scheduler must be
  // replaced.
  void advance(scheduler::Scheduler& scheduler, const std::shared_ptr<MemoryLedger>& ledger);
  bool has_work() const { return next_ || encoder_.is_busy(); }  // It may be work to drop.
  void add_to(EngineStats& stats) const;

 private:
  using Time = std::chrono::steady_clock::time_point;

  struct Decoded {
    image::Layout layout;
    std::vector<image::Tile> tiles;
    std::vector<float> rows;  // Room for the embeddings, since clearing it takes a while.
  };

  // It is read from disk or else decoded, and then waits for the tower.
  struct NextImage {
    std::weak_ptr<scheduler::ImageRows> wanted;
    RequestImage source;
    Time since = Time::clock::now();
    std::optional<TailStore::Read> tail;
    std::future<Decoded> decoded;
  };

  void feed(scheduler::Scheduler& scheduler, const std::shared_ptr<MemoryLedger>& ledger,
            Time deadline);
  void drop_unwanted();
  bool take_job(scheduler::Scheduler& scheduler);
  bool start_decoding(const std::shared_ptr<MemoryLedger>& ledger);
  void start_encoding(scheduler::Scheduler& scheduler);
  void fail_requests(scheduler::Scheduler& scheduler, const std::exception& fault);
  void run_slice(scheduler::Scheduler& scheduler);

  std::shared_ptr<const VisionSpec> vision_;
  Requests requests_;
  std::vector<float> rows_;  // The encoder writes these.
  ImageEncoder encoder_;
  std::weak_ptr<scheduler::ImageRows> encoding_;
  std::optional<NextImage> next_;
  std::optional<TailStore> tails_;
  std::int64_t encoded_images_ = 0;
  double encoding_seconds_ = 0;
  std::optional<WorkQueue> decoder_;  // It starts with the first image.
};

}  // namespace plait::engine
