// The pass that splits a compiled program in two between layers, for two devices to run in turn.
#pragma once
#include <span>
#include <vector>

#include "program/program.h"

namespace plait::program {

// Counts layers as marks_a_layer() finds them.
int count_layers(const Program& program);

// For each layer but the first, the index of the body's op that starts it.
std::vector<int> layer_starts(const Program& program);

// Both halves take the same batches and page tables as the whole, and together give its bits. Each
// has only the weights, the slots of a page and the parts of a state that its own layers use. If
// layers in both share keys and values, those cross too, and each half stores them.
struct LayerSplit {
  Program front;  // It has no output stage.
  Program back;   // Its input is the front's outputs, side by side. It has the final outputs.
};

// Each half gets at least one layer. The program must have no Input op.
LayerSplit split_layers(const Program& program, int front_layers);

// Supplies a back half's weights: those of the whole, and the indices that take its input apart.
class BackSource final : public WeightSource {
 public:
  explicit BackSource(const WeightSource& whole) : whole_(whole) {}

  void read(const Weight& weight, int first_panel, std::span<std::byte> out) const override;
  MappedWeight in_place(const Weight& weight) const override;

 private:
  const WeightSource& whole_;
};

}  // namespace plait::program
