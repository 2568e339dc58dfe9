// Gathers an input's hidden states into its vector.
#pragma once
#include <optional>
#include <span>
#include <vector>

#include "formats/embedding_settings.h"

namespace plait::engine {

class Pooler {
 public:
  Pooler(const formats::EmbeddingSettings& settings, int width);

  // An input's tokens come in order, and position 0 starts the next input.
  void add(int position, std::span<const float> hidden_state);

  // Gives the first `dimensions` values, normalized if the model does that, or nothing if any of
  // them is NaN or infinite.
  std::optional<std::vector<float>> vector(int dimensions) const;

 private:
  formats::Pooling pooling_;
  bool normalize_;
  std::vector<double> sums_;
  int count_ = 0;
};

}  // namespace plait::engine
