// Records a Program, one op at a time.
#pragma once
#include <map>
#include <optional>
#include <string>

#include "program/program.h"

namespace plait::program {

Tensor constant(std::vector<float> values);  // Makes a vector that needs no checkpoint.

// Each method records one op and returns its result. A tensor that is named twice, as tied
// embeddings are, becomes one weight.
class Builder {
 public:
  struct ProjectionTensors {
    Tensor weight;
    std::optional<Tensor> bias;
  };
  struct ExpertTensors {
    std::optional<ProjectionTensors> gate;
    ProjectionTensors up;
    ProjectionTensors down;
  };
  struct RoutingTensors {
    std::optional<Tensor> selection_bias;
    std::optional<Tensor> expert_scales;
  };

  ValueId input(int width);
  ValueId embed_tokens(const Tensor& table, int vocabulary, int width);
  ValueId embed_positions(const Tensor& table, int positions, int width);
  ValueId embed_row(const Tensor& table, int rows, int width, int row);  // Every token gets it.
  // An image's row is its embedding, which replaces a token's after any scaling, and then one more
  // as wide for each level of DeepStack, counted from 0.
  ValueId embed_images(ValueId embedded);
  ValueId add_deepstack(ValueId residual, int level);

  ValueId rms_norm(ValueId in, const Tensor& gain, float epsilon);
  ValueId rms_norm_heads(ValueId in, int head_size, const Tensor& gain, float epsilon);
  ValueId layer_norm(ValueId in, const Tensor& gain, const Tensor& bias, float epsilon);
  // Normalizes each run of `size` columns on its own. The gain and the bias have `size` elements.
  // For ones with an element for each column, leave them out, and call affine() next.
  ValueId normalize(ValueId in, Norm::Kind kind, int size, float epsilon,
                    const std::optional<Tensor>& gain = {}, const std::optional<Tensor>& bias = {});

  ValueId linear(ValueId in, int width, const Tensor& weight,
                 const std::optional<Tensor>& bias = {});
  ValueId unembed(ValueId in, int vocabulary, const Tensor& table);
  // Multiplies each head by its own matrix, which has `head_size` rows.
  ValueId linear_heads(ValueId in, int head_size, const std::vector<Tensor>& weights);
  ValueId experts(ValueId in, ValueId scores, int inner_width,
                  const std::vector<ExpertTensors>& tensors, const Experts::Rule& rule,
                  const RoutingTensors& routing = {});

  ValueId attention(ValueId query, ValueId key, ValueId value, const Attention::Shape& shape,
                    const Rope& rope = {}, const std::optional<Tensor>& sinks = {});
  // See Attention::latent_query. The shape's head_size is that of `query` and `key`.
  ValueId latent_attention(ValueId query, ValueId key, ValueId latent_query, ValueId latent,
                           const Attention::Shape& shape, const Rope& rope = {});
  // `bias` has slopes, or else buckets, which number the `table_rows` of `table`.
  ValueId biased_attention(ValueId query, ValueId key, ValueId value, const Attention::Shape& shape,
                           PositionBias bias, const std::optional<Tensor>& table = {});
  ValueId convolve(ValueId in, const Tensor& filters, const std::optional<Tensor>& bias = {},
                   bool is_main_mixer = false);
  // These record LinearAttention. A delta rule's `dt` has a column for each value head, or for
  // each of its key channels.
  ValueId delta_rule(ValueId query, ValueId key, ValueId value, ValueId dt, ValueId beta,
                     const Tensor& a_log, const LinearAttention::Shape& shape);
  ValueId selective_scan(ValueId query, ValueId key, ValueId value, ValueId dt, const Tensor& a_log,
                         const Tensor& bonus, const LinearAttention::Shape& shape,
                         const LinearAttention::StepLimits& limits);
  ValueId wkv(ValueId query, ValueId key, ValueId value, std::optional<ValueId> dt,
              const Tensor& a_log, const Tensor& bonus, const LinearAttention::Shape& shape);

  ValueId activate(ValueId in, Activation activation);
  ValueId scale(ValueId in, float factor, float cap = 0);  // Records no op that changes nothing.
  // Gives in * gain + bias. Each has `size` elements, as Affine describes, or one for each column.
  ValueId affine(ValueId in, const std::optional<Tensor>& gain,
                 const std::optional<Tensor>& bias = {}, std::optional<int> size = {});
  ValueId clamp(ValueId in, float low, float high);
  ValueId clip(ValueId in, const Tensor& low, const Tensor& high);  // Each has one element.
  ValueId add(ValueId left, ValueId right);
  ValueId subtract(ValueId left, ValueId right);
  ValueId multiply(ValueId left, ValueId right);
  ValueId gate(ValueId in, ValueId logits);
  ValueId concatenate(ValueId left, ValueId right);
  ValueId slice(ValueId in, int first, int count, int heads = 1);  // Those count within a head.
  ValueId gather(ValueId in, const std::vector<int>& order);

  void output(std::string_view name, ValueId value, Output::Rows rows = Output::Rows::picked);

  int width(ValueId value) const { return program_[value].width; }
  Program finish() && { return std::move(program_); }

 private:
  WeightId weight(const Tensor& tensor, Weight::Role role, int rows, int columns);
  WeightId vector(const Tensor& tensor, int width);
  Projection projection(const ProjectionTensors& tensors, int outputs, int inputs);
  ValueId project(ValueId in, const Projection& projection);
  ValueId elementwise(Combine::Kind kind, ValueId left, ValueId right);
  ValueId linear_attention(LinearAttention op, const Tensor& a_log,
                           const std::optional<Tensor>& bonus = {});
  Attention attention_op(ValueId query, ValueId key, ValueId value, Attention::Shape shape,
                         const Rope& rope);
  template <class SomeOp>
  ValueId record(SomeOp op, int width);

  Program program_;
  std::multimap<std::string, WeightId> weights_by_name_;  // An MoE has tens of thousands.
};

}  // namespace plait::program
