#include "engine/load/sliding_window.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "formats/mlc/model.h"
#include "program/compile.h"

namespace plait::engine {
namespace {

// Returns the widest of the model's own windows, or 0 if a layer has none.
int own_window(const program::Program& program) {
  int widest = 0;
  for (const program::CacheGroup& group : program.cache.groups) {
    if (group.window.size == 0) return 0;
    widest = std::max(widest, group.window.size);
  }
  return widest;
}

bool has_learned_positions(const program::Program& program) {
  return std::ranges::count(program.weights, program::Weight::Role::positions,
                            &program::Weight::role) > 0;
}

}  // namespace

std::optional<ImposedWindow> find_imposed_window(const EngineConfig& config,
                                                 const ModelSpec& model) {
  namespace mlc = formats::mlc;
  if (model.embedding || config.sliding_window_size == -1) return std::nullopt;
  const auto stated = [&](std::string_view key, int fallback) {
    return model.config.integer(key, {0, 1 << 24}, fallback);
  };
  const int own = own_window(model.program);
  const int tokens = config.sliding_window_size.value_or(stated(mlc::kImposedWindow, own));
  const int sinks = std::max(config.attention_sink_size.value_or(stated(mlc::kSinkTokens, 0)), 0);
  if (tokens == 0) {
    if (config.attention_sink_size > 0) {
      log::warning("--attention-sink-size has no effect without --sliding-window-size.");
    }
    return std::nullopt;
  }
  if (sinks >= tokens) {
    fail<UsageError>("--attention-sink-size is {}, but must be less than the sliding window of {}.",
                     sinks, tokens);
  }
  if (tokens == own && sinks == 0) return std::nullopt;
  const int usual_context = config.sliding_window_size ? mlc::kEndlessContext : 0;
  return ImposedWindow{tokens, sinks, config.context_window_size.value_or(usual_context)};
}

void impose_window(const std::optional<ImposedWindow>& window, ModelSpec& model) {
  if (!window) return;
  model.window = window;
  program::limit_attention(model.program, window->tokens, window->sink_tokens);
  int& context = model.hparams.max_context;
  if (window->tokens > context || has_learned_positions(model.program)) return;
  // No two tokens that see each other are further apart than in training.
  context = std::max(context, window->context);
}

}  // namespace plait::engine
