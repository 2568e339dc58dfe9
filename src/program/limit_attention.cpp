// The pass for a sliding window that the user sets, with attention sinks.
#include "base/error.h"
#include "program/compile.h"

namespace plait::program {

void limit_attention(Program& program, int window, int sink_tokens) {
  PLAIT_CHECK(sink_tokens >= 0 && sink_tokens < window);
  const std::vector<Rope> ropes = std::move(program.ropes);
  program.ropes.clear();
  for (Op& op : program.body.ops) {
    auto* layer = std::get_if<Attention>(&op);
    if (layer == nullptr) continue;
    Rope rope = ropes[layer->rope];
    if (layer->shape.causal) rope.kept_tokens = window;
    if (layer->shape.causal && window <= rope.original_context) {
      rope.original_context = 0;
      rope.long_frequencies.clear();
    }
    layer->rope = layer->sink_rope = program.rope_index(rope);

    // A layer keeps a narrower window of its own.
    Window& own = layer->shape.window;
    if (!layer->shape.causal || (own.size > 0 && own.size < window)) continue;
    if (own.is_chunked) {
      if (own.size == window) continue;
      fail<UsageError>(
          "This model attends in chunks of {} tokens, so --sliding-window-size cannot be less, and "
          "is {}.",
          own.size, window);
    }
    own = Window::with_sink_tokens(window - sink_tokens, sink_tokens);
    rope.for_sink_tokens = true;
    if (sink_tokens > 0) layer->sink_rope = program.rope_index(rope);
  }
  assign_cache_groups(program);
}

}  // namespace plait::program
