// Mamba-2, a recurrent token mixer. It is from "Transformers are SSMs" (Dao and Gu, 2024).
#pragma once
#include "models/blocks/convolution.h"

namespace plait::models {

struct Mamba2 {
  std::string module;
  // The key heads are Mamba's groups, and their size is its state size.
  program::LinearAttention::Shape shape;
  program::LinearAttention::StepLimits limits;
  Convolution convolution;
  program::Activation activation;
  float epsilon;
  bool bias;  // in_proj and out_proj have one.

  ValueId operator()(Builder& b, ValueId x, const Layer& layer) const;
};

int read_mamba_groups(const Config& config, std::string_view key, int heads);
program::LinearAttention::StepLimits read_step_limits(const Config& config, std::string_view key);

}  // namespace plait::models
