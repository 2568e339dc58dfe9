// The pass that moves routed experts out of a compiled program, for another device to run. They
// hold most of a mixture's weights, yet a token reads only a few of them.
#pragma once
#include "program/program.h"

namespace plait::program {

// Counts the layers that have routed experts, leaving out the first `skipped_layers` of any kind.
// A shared expert, which every token reads, is not routed.
int count_routed_layers(const Program& program, int skipped_layers = 0);

// Each has only the weights that it uses, and together they give the whole's bits.
struct ExpertSplit {
  static constexpr int kOpsPerCallee = 4;

  Program rest;  // It has an Offload op in place of each op that was moved.
  // Its body holds the callees in order. Each starts with an Input, and its last op gives its
  // result. It is never run as a whole.
  Program experts;
};

// Moves the routed experts of the first `layers` layers that have any.
ExpertSplit split_experts(const Program& program, int layers);

}  // namespace plait::program
