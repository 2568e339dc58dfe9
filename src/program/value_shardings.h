// Decides which columns of each value each rank computes.
#pragma once
#include <optional>
#include <vector>

#include "program/program.h"

namespace plait::program {

// The columns of each rank. It is empty if the value is replicated, so that each rank has all of
// it.
using Sharding = std::vector<AllGather::Columns>;

// Divides at panel boundaries if there are enough panels. With more ranks than columns, it
// replicates.
Sharding even_sharding(int width, int ranks);

Sharding scaled(Sharding sharding, int factor);
// The inverse of scaled(). It is empty if some rank has a part of a unit.
Sharding in_units(Sharding sharding, int unit);

// Under GQA, heads come in equal groups that each have one KV head. A rank gets whole groups or, if
// there are fewer groups than ranks, a part of one. Both shardings count heads, not columns.
struct HeadShardings {
  HeadShardings(int head_count, int group_count, int ranks);

  Sharding heads;
  Sharding groups;
};

// Values that are combined elementwise are sharded alike: by heads if one of them has heads, and
// otherwise evenly.
class ValueShardings {
 public:
  ValueShardings(const Program& program, int ranks);

  Sharding operator[](ValueId id) const;

 private:
  size_t class_of(ValueId id) const;
  void link(ValueId one, ValueId other);
  void link_values_of(const Op& op);
  void pin(ValueId id, Sharding sharding);
  void pin_values_of(const Op& op);

  const Program& program_;
  int ranks_;
  std::vector<size_t> parents_;                  // A union-find forest over the values.
  std::vector<std::optional<Sharding>> pinned_;  // It is indexed by class.
};

}  // namespace plait::program
