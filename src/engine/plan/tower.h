// The vision tower's part of the memory plan.
#pragma once
#include <cstdint>
#include <vector>

#include "engine/plan/planner.h"

namespace plait::engine {

inline constexpr int kDefaultMaxImages = 100;

// What the plan has for decoding one image. Most need no more, since rows are resized as they come.
std::int64_t planned_decoding_bytes(const VisionSpec& vision);

// Sets the plan's sizes for images, from its KV cache.
void size_for_images(const VisionSpec& vision, int max_images, Plan& plan);

// Gives the weights and the buffers in each of this rank's places, by the sizes in the plan.
std::vector<backend::Footprint> tower_footprints(const VisionSpec& vision, const Plan& plan,
                                                 const backend::Backend& backend,
                                                 bool has_disk_cache);

// `models` has been planned without its tower, as `text_only`. This adds the tower, in a way that
// leaves the text model its devices and a useful KV cache. If need be, the tower goes to the CPU,
// takes smaller images, or is left out with a warning. Options about images forbid the last two,
// and it then throws DoesNotFit.
Plan plan_with_tower(const VisionSpec& vision, Plan text_only, const EngineConfig& config,
                     ModelSet& models, const Device& device, const Budget& budget);

}  // namespace plait::engine
