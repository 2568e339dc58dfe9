// Invents images for prompts, and their embeddings, which are one number for each token.
#pragma once
#include <algorithm>
#include <cstdint>
#include <vector>

#include "scheduler/scheduler.h"

namespace plait::test {

struct StandInTower {
  static constexpr int kMaxRuns = 3;

  int max_run = 0;  // At 0, the model takes no images.
  bool is_two_way = false;
  bool has_grids = false;
  int encoded = 0;

  int max_rows() const { return std::max(kMaxRuns * max_run, scheduler::ImageCache::kMinRows); }

  // Hashes differ only in their last byte. Images 2n and 2n + 1 have the same tokens.
  void add_image(scheduler::RequestSpec& request, int id) const {
    const int shape = id / 2;
    const int length = std::max(max_run - shape * max_run / 4, 1);
    kv::ImageRun run{.length = length,
                     .is_two_way = is_two_way,
                     .columns = !has_grids        ? 0
                                : length % 2 == 0 ? 2
                                                  : length,
                     .image = request.images.empty() ? 0 : request.images.back().image + 1};
    run.hash.back() = static_cast<std::uint8_t>(id);
    for (int index = 0; index <= shape % kMaxRuns; ++index, run.first_row += length) {
      if (index > 0) request.prompt.push_back(1);
      run.start = static_cast<int>(request.prompt.size());
      request.prompt.resize(run.end(), 0);
      request.images.push_back(run);
    }
  }

  static void swap_last_image(scheduler::RequestSpec& request) {
    for (kv::ImageRun& run : request.images) {
      if (run.image == request.images.back().image) run.hash.back() ^= 1;
    }
  }

  // What is left of their placeholders is then plain tokens.
  static void drop_cut_images(scheduler::RequestSpec& request) {
    const auto cut = kv::runs_from(request.images, static_cast<int>(request.prompt.size()));
    if (cut.empty()) return;
    std::erase_if(request.images,
                  [first = cut[0].image](const kv::ImageRun& run) { return run.image >= first; });
  }

  static std::vector<float> rows_of(const kv::ImageHash& hash, int first, int count) {
    std::vector<float> rows;
    for (int row = first; row < first + count; ++row) {
      rows.push_back(static_cast<float>(1 + hash.back() + 256 * row));
    }
    return rows;
  }
};

}  // namespace plait::test
