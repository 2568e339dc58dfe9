// Gated DeltaNet: a recurrent layer that takes attention's place.
#pragma once
#include <string>

#include "models/decoder.h"

namespace plait::models {

class DeltaNet {
 public:
  explicit DeltaNet(const Config& config);

  ValueId operator()(Builder& b, ValueId x, const std::string& layer_prefix) const;

 private:
  program::DeltaRule::Shape shape_;
  int taps_;
  program::Activation activation_;
  float epsilon_;
};

}  // namespace plait::models
