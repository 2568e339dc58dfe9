// The Llama block, which other families vary.
#pragma once
#include <string>
#include <vector>

#include "models/decoder.h"
#include "models/rope.h"

namespace plait::models {

struct LlamaOptions {
  int default_context;
  bool query_key_value_bias = false;
  bool output_bias = false;
  bool feed_forward_bias = false;
  std::vector<int> windows;  // Of each layer, with 0 for full attention. Empty: all are full.
};

class LlamaLayers {
 public:
  // `prefix` comes before a layer's number in the names of its tensors.
  LlamaLayers(const Config& config, LlamaOptions options, std::string prefix);

  const Facts& facts() const { return facts_; }
  ValueId norm(Builder& b, ValueId x, const std::string& name) const;
  ValueId operator()(Builder& b, ValueId x, int layer) const;
  // A layer after its input norm, for those that make attention's input in another way.
  ValueId attend_and_feed_forward(Builder& b, ValueId residual, ValueId input, int layer) const;

 private:
  ValueId attend(Builder& b, ValueId x, const std::string& at, int window) const;
  ValueId feed_forward(Builder& b, ValueId x, const std::string& at) const;

  LlamaOptions options_;
  std::string prefix_;
  Facts facts_;
  program::Attention::Shape shape_;
  Positions full_;
  Positions sliding_;
  int feed_forward_size_;
  program::Activation activation_;
  float epsilon_;
};

ValueId linear(Builder& b, ValueId x, int width, const std::string& name, bool bias);

Decoder llama_like(const Config& config, const LlamaOptions& options);

// Each layer's window. `layer_types` says which layers slide, or else those from `first_sliding` on
// do. None does if `sliding_window` is null.
std::vector<int> read_windows(const Config& config, int first_sliding);

}  // namespace plait::models
