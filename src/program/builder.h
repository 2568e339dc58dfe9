// Records a Program, one op at a time.
#pragma once
#include <map>
#include <optional>
#include <string>

#include "program/program.h"

namespace plait::program {

// Each method records one op and returns its result. A tensor that is named twice, as tied
// embeddings are, becomes one weight.
class Builder {
 public:
  struct ProjectionTensors {
    Tensor weight;
    std::optional<Tensor> bias;
  };
  struct ExpertTensors {
    ProjectionTensors gate;
    ProjectionTensors up;
    ProjectionTensors down;
  };

  ValueId input(int width);
  ValueId embed_tokens(const Tensor& table, int vocabulary, int width);
  ValueId embed_positions(const Tensor& table, int positions, int width);
  ValueId embed_row(const Tensor& table, int rows, int width, int row);  // Every token gets it.

  ValueId rms_norm(ValueId in, const Tensor& gain, float epsilon);
  ValueId rms_norm_heads(ValueId in, int head_size, const Tensor& gain, float epsilon);
  ValueId layer_norm(ValueId in, const Tensor& gain, const Tensor& bias, float epsilon);

  ValueId linear(ValueId in, int width, const Tensor& weight,
                 const std::optional<Tensor>& bias = {});
  ValueId unembed(ValueId in, int vocabulary, const Tensor& table);
  ValueId experts(ValueId in, ValueId scores, int inner_width,
                  const std::vector<ExpertTensors>& tensors, const Experts::Rule& rule);

  ValueId attention(ValueId query, ValueId key, ValueId value, const Attention::Shape& shape,
                    const Rope& rope = {}, const std::optional<Tensor>& sinks = {});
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
  ValueId add(ValueId left, ValueId right);
  ValueId multiply(ValueId left, ValueId right);
  ValueId gate(ValueId in, ValueId logits);
  ValueId concatenate(ValueId left, ValueId right);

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
  template <class SomeOp>
  ValueId record(SomeOp op, int width);

  Program program_;
  std::multimap<std::string, WeightId> weights_by_name_;  // An MoE has tens of thousands.
};

}  // namespace plait::program
