#include "models/vision/blocks/tower_attention.h"

#include "models/vision/blocks/settings.h"

namespace plait::models {

double read_axial_theta(const Config& config, double usual) {
  constexpr Config::Range kRange{1, 1e12};
  const Config rope = section_or_empty(config, "rope_parameters");
  const std::string type = rope.text("rope_type", "axial");
  if (type != "axial" && type != "default") rope.unsupported("rope_type", "axial");
  return rope.number("rope_theta", kRange, config.number("rope_theta", kRange, usual));
}

void add_axis(program::Rope& rope, Axis axis, std::span<const float> frequencies) {
  rope.frequencies.insert(rope.frequencies.end(), frequencies.begin(), frequencies.end());
  rope.axes.insert(rope.axes.end(), frequencies.size(), static_cast<int>(axis));
}

Attention read_tower_attention(const Config& config, std::string_view heads_key, int width) {
  const int heads = config.integer(heads_key, kHeadsRange);
  const int head_size = implied_head_size(config, heads_key, heads, width);
  return {.shape = {.heads = heads,
                    .kv_heads = heads,
                    .head_size = head_size,
                    .scale = inverse_sqrt(head_size),
                    .causal = false},
          .hidden_size = width};
}

}  // namespace plait::models
