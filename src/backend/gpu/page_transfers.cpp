#include "backend/gpu/page_transfers.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/units.h"

namespace plait::backend::gpu {

std::int64_t PageTransfers::staging_bytes(const Capacity& capacity, std::int64_t max_buffer_bytes) {
  return capacity.saves_pages ? std::min(4 * kMiB, max_buffer_bytes) : 0;
}

PageTransfers::PageTransfers(Queue& queue, const Capacity& capacity) : queue_(queue) {
  const std::int64_t bytes = staging_bytes(capacity, queue.device().info().max_buffer_bytes);
  if (bytes > 0) staging_ = queue.device().allocate(bytes, Memory::readback, "the prefix cache");
}

void PageTransfers::move(const Pool& pool, std::span<const SavedPage> pages, bool is_saving) {
  PLAIT_CHECK(staging_ != nullptr);
  std::vector<Piece> pieces;
  std::int64_t staged = 0;
  std::int64_t part_at = 0;
  for (const Pool::Part& part : pool.parts()) {
    const std::int64_t part_bytes = part.units * part.unit_bytes;
    for (const SavedPage& page : pages) {
      for (std::int64_t done = 0; done < part_bytes;) {
        const std::int64_t bytes = std::min(part_bytes - done, staging_->bytes() - staged);
        pieces.push_back({{part.buffer.get(), page.id * part_bytes + done, bytes},
                          page.bytes + part_at + done,
                          staged});
        done += bytes;
        staged += bytes;
        if (staged < staging_->bytes()) continue;
        move_staged(pieces, is_saving);
        pieces.clear();
        staged = 0;
      }
    }
    part_at += part_bytes;
  }
  if (!pieces.empty()) move_staged(pieces, is_saving);
}

void PageTransfers::move_staged(std::span<const Piece> pieces, bool is_saving) {
  std::vector<Command> copies;
  for (size_t next = 0; next < pieces.size();) {
    Range on_gpu = pieces[next].on_gpu;
    const std::int64_t staged_at = pieces[next].staged_at;
    // Pages with consecutive ids share a command.
    while (++next < pieces.size() && pieces[next].on_gpu.buffer == on_gpu.buffer &&
           pieces[next].on_gpu.offset == on_gpu.offset + on_gpu.bytes) {
      on_gpu.bytes += pieces[next].on_gpu.bytes;
    }
    const Range staged{staging_.get(), staged_at, on_gpu.bytes};
    copies.emplace_back(is_saving ? Copy{on_gpu, staged} : Copy{staged, on_gpu});
  }
  for (const Piece& piece : is_saving ? std::span<const Piece>() : pieces) {
    std::memcpy(staging_->host() + piece.staged_at, piece.on_host, piece.on_gpu.bytes);
  }
  const auto recording = queue_.device().record(copies);
  queue_.submit(*recording);
  queue_.wait();
  for (const Piece& piece : is_saving ? pieces : std::span<const Piece>()) {
    std::memcpy(piece.on_host, staging_->host() + piece.staged_at, piece.on_gpu.bytes);
  }
}

}  // namespace plait::backend::gpu
