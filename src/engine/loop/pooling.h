// Makes an input's vector of the rows that the model gives for it.
#pragma once
#include <optional>
#include <span>
#include <vector>

namespace plait::engine {

class Pooler {
 public:
  Pooler(bool normalize, int width);

  // The vector is the mean of the rows from the last one that was the first.
  void add(std::span<const float> row, bool is_first);

  // Gives the first `dimensions` values, normalized if the model does that, or nothing if any of
  // them is NaN or infinite.
  std::optional<std::vector<float>> vector(int dimensions) const;

 private:
  bool normalize_;
  std::vector<double> sums_;
  int count_ = 0;
};

}  // namespace plait::engine
