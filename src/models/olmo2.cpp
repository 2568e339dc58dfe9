// OLMo 2: Llama with its norms after each branch, and with norms on the whole queries and keys.
#include "models/llama.h"

namespace plait::models {

Decoder olmo2(const Config& stated) {
  const Config config = stated.with_defaults(R"({"rms_norm_eps": 1e-5})");
  LlamaOptions options = read_biases(config);
  options.norms = LlamaOptions::Norms::after;
  options.query_key_norms = LlamaOptions::QueryKeyNorms::whole;
  return llama_like(config, options);
}

}  // namespace plait::models
