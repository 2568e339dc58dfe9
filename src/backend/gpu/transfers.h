// Moves the rows of a value between main memory and a GPU, one row chunk at a time.
#pragma once
#include <map>
#include <optional>
#include <tuple>

#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

class Transfers {
 public:
  explicit Transfers(Workspace& space);
  static std::int64_t staging_bytes(const ExecutorPlan& plan);

  // `from` has rows that start `stride` apart. Their padding is added here.
  void upload(const float* from, int stride, int rows, const StageBuffers& stage,
              program::ValueId id);
  // Waits for all that was submitted.
  void download(const StageBuffers& stage, program::ValueId id, int rows, const Rows& to);
  // Fills in only the listed rows, which must ascend.
  void download_some(const StageBuffers& stage, program::ValueId id, std::span<const int> rows,
                     const Rows& to);

 private:
  void submit_copy(const Range& from, const Range& to, std::int64_t bytes);

  Queue& queue_;
  std::optional<Outbox> outbox_;
  std::unique_ptr<Buffer> inbox_;
  // Recorded copies are cached by the buffer and offset of each side, and by the length.
  using Key = std::tuple<const Buffer*, std::int64_t, const Buffer*, std::int64_t, std::int64_t>;
  std::map<Key, std::unique_ptr<Recording>> copies_;
};

}  // namespace plait::backend::gpu
