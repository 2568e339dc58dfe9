// Moves whole pages and states between main memory and a GPU, through one staging buffer.
#pragma once
#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/pool.h"

namespace plait::backend::gpu {

// In main memory, a page's parts lie in the pool's order. Both ways wait for all that was
// submitted.
class PageTransfers {
 public:
  static std::int64_t staging_bytes(const Capacity& capacity, std::int64_t max_buffer_bytes);

  PageTransfers(Queue& queue, const Capacity& capacity);

  void save(const Pool& pool, std::span<const SavedPage> pages) { move(pool, pages, true); }
  void restore(const Pool& pool, std::span<const SavedPage> pages) { move(pool, pages, false); }

 private:
  struct Piece {
    Range on_gpu;
    std::byte* on_host;
    std::int64_t staged_at;
  };

  void move(const Pool& pool, std::span<const SavedPage> pages, bool is_saving);
  void move_staged(std::span<const Piece> pieces, bool is_saving);

  Queue& queue_;
  std::unique_ptr<Buffer> staging_;  // It is null unless Capacity::saves_pages.
};

}  // namespace plait::backend::gpu
