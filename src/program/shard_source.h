// Supplies a rank's shards of weights.
#pragma once
#include "program/weight.h"

namespace plait::program {

// Reads only the panels that a shard's rows lie in, and moves their bytes without requantizing.
// The source of low-rank factors reads a shard by itself.
class ShardSource final : public WeightSource {
 public:
  explicit ShardSource(const WeightSource& whole) : whole_(whole) {}

  void read(const Weight& shard, int first_panel, std::span<std::byte> out) const override;

 private:
  const WeightSource& whole_;
};

}  // namespace plait::program
