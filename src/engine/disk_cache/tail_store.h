// Keeps the tails of images' embeddings (scheduler/image_cache.h) beside the prefixes on disk, so
// that a new question about an image needs no tower after a restart either.
#pragma once
#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <optional>
#include <vector>

#include "base/work_queue.h"
#include "engine/disk_cache/disk_task.h"
#include "kv/disk/entry_folder.h"
#include "scheduler/image_cache.h"

namespace plait::engine {

// Only the loop's thread may use it. No fault of the disk reaches a request.
class TailStore {
 public:
  static constexpr int kMaxTasks = 3;  // So many tails may wait for the disk.

  struct Read {
    std::future<std::vector<float>> rows;
    DiskTask::Time overdue_at;

    // Gives nothing if the disk has yet to answer by the deadline, and no rows for a miss.
    std::optional<std::vector<float>> take(DiskTask::Time deadline);
  };

  // `identity` covers all that an image's rows depend on, besides the image.
  TailStore(kv::EntryFolder folder, std::uint64_t identity, int row_width);
  ~TailStore();  // Waits for the writes, unless the disk has stopped answering.
  TailStore(const TailStore&) = delete;
  TailStore& operator=(const TailStore&) = delete;

  std::optional<Read> read(
      const scheduler::ImageRows& image);  // Gives nothing if the disk is behind.
  void write(const scheduler::ImageRows& image);

 private:
  kv::EntryKey key_of(const scheduler::ImageRows& image) const;
  void push(std::function<void()> work);
  bool is_behind();

  kv::EntryFolder folder_;
  std::uint64_t identity_;
  int row_width_;
  std::deque<std::future<void>> tasks_;
  WorkQueue thread_;
};

}  // namespace plait::engine
