// The Llama block, which other families vary.
#pragma once
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "models/decoder.h"
#include "models/mixture.h"
#include "models/rope.h"
#include "models/windows.h"

namespace plait::models {

// Left as they are, these describe Llama.
struct LlamaOptions {
  enum class Norms { before, after, before_and_after };  // Attention and the feed-forward network.
  enum class QueryKeyNorms { none, per_head, whole };

  bool query_key_value_bias = false;
  bool output_bias = false;
  bool feed_forward_bias = false;
  bool stacked = false;  // Projections of one input share a tensor, and have no bias.

  Norms norms = Norms::before;
  QueryKeyNorms query_key_norms = QueryKeyNorms::none;
  float gain_addend = 0;  // What the checkpoint leaves out of every norm's gain.

  std::optional<program::Activation> activation;  // In place of `hidden_act`.
  std::optional<float> score_scale;               // In place of 1 / sqrt(head size).
  float score_cap = 0;
  float embedding_scale = 1;
  float branch_scale = 1;  // Of all that a layer adds to the stream.
  float logit_scale = 1;
  float logit_cap = 0;

  std::vector<int> windows;  // Of each layer, with 0 for full attention. Empty: all are full.
  std::vector<int> rotates;  // For each layer, 1 if it uses RoPE. Empty: all do.
  RopeDialect full_rope;
  RopeDialect sliding_rope;

  // Each head of q_proj is followed by as many rows again, whose sigmoid scales the head's output.
  bool gated_attention = false;
  // For each layer, what takes attention's place, if anything. It is given the layer's prefix.
  std::vector<std::function<ValueId(Builder&, ValueId, const std::string&)>> mixers;

  bool sinks = false;              // In attention.
  std::optional<Mixture> mixture;  // In place of the feed-forward network.
};

class LlamaLayers {
 public:
  // `prefix` comes before a layer's number in the names of its tensors.
  LlamaLayers(const Config& config, LlamaOptions options, std::string prefix);

  const Hyperparameters& hparams() const { return hparams_; }
  ValueId norm(Builder& b, ValueId x, const std::string& name) const;
  ValueId operator()(Builder& b, ValueId x, int layer) const;
  // A layer after its input norm, for those that make attention's input in another way.
  ValueId attend_and_feed_forward(Builder& b, ValueId residual, ValueId input, int layer) const;

 private:
  struct Part {
    const char* name;
    int width;
  };

  program::Tensor gain(const std::string& name) const;
  std::vector<ValueId> project(Builder& b, ValueId x, const std::string& at, const char* stack,
                               std::initializer_list<Part> parts, bool bias) const;
  std::vector<ValueId> project_with_gate(Builder& b, ValueId x, const std::string& at) const;
  ValueId norm_query_or_key(Builder& b, ValueId x, const std::string& name) const;
  ValueId attend(Builder& b, ValueId x, const std::string& at, int layer) const;
  ValueId feed_forward(Builder& b, ValueId x, const std::string& at, int layer) const;

  LlamaOptions options_;
  std::string prefix_;
  Hyperparameters hparams_;
  program::Attention::Shape shape_;
  Positions full_;
  Positions sliding_;
  int feed_forward_size_;
  program::Activation activation_;
  float epsilon_;
};

// Llama's options, with the biases that `attention_bias` and `mlp_bias` ask for.
LlamaOptions read_biases(const Config& config);

// A key that `config` lacks has Llama's default. A family gives its own with with_defaults().
Decoder llama_like(const Config& config, const LlamaOptions& options);

}  // namespace plait::models
