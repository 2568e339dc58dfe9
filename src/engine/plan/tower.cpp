#include "engine/plan/tower.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "engine/disk_cache/tail_store.h"
#include "engine/load/vision.h"
#include "engine/vision/encoder.h"

namespace plait::engine {
namespace {

constexpr std::int64_t kDecoderBytes = 8 * kMiB;
// Besides the largest image, the cache of embeddings follows the KV cache up to these sizes.
constexpr std::int64_t kMaxWholeImageBytes = 32 * kMiB;
constexpr std::int64_t kMaxTailBytes = 16 * kMiB;

constexpr int kAmpleCacheTokens = 4096;
constexpr int kUsefulCacheTokens = 1024;
constexpr int kMinImageTokens = 256;

std::int64_t row_bytes_of(const VisionSpec& vision) {
  return ImageEncoder::row_width(vision.tower) * std::int64_t{sizeof(float)};
}

bool can_run_on_gpu(const VisionSpec& vision, const MemoryPlan& text_only, const Device& device) {
  if (text_only.places.back().device == "cpu" || text_only.places.back().layers == 0) return false;
  try {
    ImageEncoder::footprints(device.backend(), vision.tower, {image::bounds_of(vision.processor)});
    return true;
  } catch (const Error& refusal) {
    log::debug("{}", refusal.what());
    return false;
  }
}

// The best comes first.
std::vector<VisionSpec> ways_to_run(VisionSpec vision, bool may_use_gpu, bool may_shrink) {
  std::vector<VisionSpec> ways;
  while (true) {
    for (const bool on_cpu : {false, true}) {
      vision.on_cpu = on_cpu;
      if (on_cpu || may_use_gpu) ways.push_back(vision);
    }
    const int tokens = image::bounds_of(vision.processor).tokens;
    if (!may_shrink || tokens / 2 < kMinImageTokens) return ways;
    vision.processor = image::limit_tokens(vision.processor, tokens / 2);
    if (image::bounds_of(vision.processor).tokens >= tokens) return ways;
  }
}

bool spares_the_text_model(const MemoryPlan& with, const MemoryPlan& without, int cache_tokens) {
  return with.places.back().layers == without.places.back().layers &&
         with.places.back().cpu_experts == without.places.back().cpu_experts &&
         with.kv_cache_tokens >= std::min(without.kv_cache_tokens, cache_tokens);
}

void warn_of_compromises(const VisionSpec& chosen, const VisionSpec& best) {
  if (chosen.on_cpu && !best.on_cpu) {
    log::warning("The vision tower runs on the CPU, since the GPU has no room for it.");
  }
  const int tokens = image::bounds_of(chosen.processor).tokens;
  if (const int usual = image::bounds_of(best.processor).tokens; tokens < usual) {
    log::warning(
        "For lack of memory, an image takes at most {} tokens and not {}, so it shows less "
        "detail. --max-image-tokens fixes the choice.",
        format_count(tokens), format_count(usual));
  }
}

}  // namespace

std::int64_t planned_decoding_bytes(const VisionSpec& vision) {
  return image::bounds_of(vision.processor).tile_bytes + kDecoderBytes;
}

void size_for_images(const VisionSpec& vision, int max_images, Plan& plan) {
  const image::Bounds bounds = image::bounds_of(vision.processor);
  MemoryPlan& memory = plan.memory;
  const auto rows_in = [&](int tokens, std::int64_t max_bytes) {
    const std::int64_t rows = std::min<std::int64_t>(tokens, max_bytes / row_bytes_of(vision));
    return std::max(static_cast<int>(rows), scheduler::ImageCache::kMinRows);
  };
  plan.image_rows = {
      .whole = std::max(bounds.tokens, rows_in(memory.kv_cache_tokens / 2, kMaxWholeImageBytes)),
      .tails = rows_in(memory.kv_cache_tokens / kPageTokens, kMaxTailBytes)};
  // In the families that have two-way runs, each tile is one.
  if (vision.has_two_way_runs()) plan.min_step = ceil_div(bounds.tokens, bounds.tiles);
  memory.max_image_tokens = bounds.tokens;
  memory.max_images = max_images;
  memory.image_cache_tokens = plan.image_rows.whole + plan.image_rows.tails;
}

// One image's tiles are in the tower while the next is decoded.
std::vector<backend::Footprint> tower_footprints(const VisionSpec& vision, const Plan& plan,
                                                 const backend::Backend& backend,
                                                 bool has_disk_cache) {
  const image::Bounds bounds = image::bounds_of(vision.processor);
  auto footprints = ImageEncoder::footprints(backend, vision.tower, {bounds, vision.on_cpu});
  const int tail_rows = vision.has_two_way_runs() ? bounds.tokens : kPageTokens;
  const int rows =
      plan.memory.image_cache_tokens + (has_disk_cache ? TailStore::kMaxTasks * tail_rows : 0);
  footprints.front().buffers_bytes +=
      bounds.tile_bytes + planned_decoding_bytes(vision) + rows * row_bytes_of(vision);
  return footprints;
}

Plan plan_with_tower(const VisionSpec& vision, Plan text_only, const EngineConfig& config,
                     ModelSet& models, const Device& device, const Budget& budget) {
  const bool is_asked_for = config.max_image_tokens || config.max_images || !config.mmproj.empty();
  const std::vector<VisionSpec> ways = ways_to_run(
      vision, can_run_on_gpu(vision, text_only.memory, device), !config.max_image_tokens);
  std::optional<DoesNotFit> refusal;
  for (const int cache_tokens : {kAmpleCacheTokens, kUsefulCacheTokens, 0}) {
    if (cache_tokens == 0 && !is_asked_for) break;
    for (const VisionSpec& way : ways) {
      ModelSet tried = models;
      tried.served().vision = std::make_shared<const VisionSpec>(way);
      try {
        Plan plan = plan_every_model(config, tried, device, budget);
        if (cache_tokens > 0 && !spares_the_text_model(plan.memory, text_only.memory, cache_tokens))
          continue;
        warn_of_compromises(way, ways.front());
        models = std::move(tried);
        return plan;
      } catch (const DoesNotFit& error) {
        refusal = error;
      }
    }
  }
  if (is_asked_for) throw DoesNotFit(*refusal);
  if (refusal) log::debug("{}", refusal->what());
  std::string& reason = models.served().why_no_images;
  reason = fmt::format(
      "The model's vision tower does not fit beside it in {} ({}), so it takes only text. For "
      "images, give it more memory, or fewer bits with --quantization.",
      format_bytes(budget.bytes), budget.source);
  log::warning("{}", reason);
  return text_only;
}

}  // namespace plait::engine
