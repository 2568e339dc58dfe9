// Hashes of all that decides which answers an engine gives, found without loading any weights.
#pragma once
#include <cstdint>

#include "engine/load/model_spec.h"
#include "plait/config.h"

namespace plait::engine {

// The hashes may be stored. They depend on what files hold, not on where they are. Options that
// cannot change a token, such as threads and speculation, have no part in them.
struct Identity {
  std::uint64_t model = 0;  // The weights, config, tokenizer and sampling defaults.
  std::uint64_t adapter = 0;
  std::uint64_t precision = 0;          // The quantization, and the KV cache's type and window.
  std::uint64_t generation_config = 0;  // It is 0 unless an option replaces the model's own.
  std::uint64_t chat_template = 0;
  std::uint64_t context = 0;
  std::uint64_t kv_cache_size = 0;  // It counts only if it shortens the context.
  std::uint64_t embedding_model = 0;
  std::uint64_t tower = 0;  // It is 0 for a model that takes only text.
};

// A model on the hub is known by its commit. The files of any other are read through once.
Identity identify(const EngineConfig& config);

// A hash of the model's files and its adapter's, but for their chat templates.
std::uint64_t identify_weights(const ModelSpec& model);
// A hash of what else an image's embeddings depend on: any mmproj file, the processor's files and
// the tower's precision. It is 0 for a model that takes only text.
std::uint64_t identify_tower(const ModelSpec& model);
std::uint64_t identify_adapter(const std::string& path);  // It leaves out the template too.

}  // namespace plait::engine
