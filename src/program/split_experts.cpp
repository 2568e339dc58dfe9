#include "program/split_experts.h"

#include <array>

#include "program/compile.h"
#include "program/kept_weights.h"

namespace plait::program {
namespace {

const Experts* routed_experts(const Op& op) {
  const auto* experts = std::get_if<Experts>(&op);
  return experts != nullptr && experts->experts.size() > 1 ? experts : nullptr;
}

// The input and the router's scores travel in one row, since each transfer costs a wait.
void add_callee(const Program& whole, Experts op, Program& callees) {
  const int width = whole[op.in].width;
  const ValueId row = callees.new_value(width + whole[op.scores].width);
  op.in = callees.new_value(width);
  op.scores = callees.new_value(whole[op.scores].width);
  op.out = callees.new_value(whole[op.out].width);
  const std::array<Op, ExpertSplit::kOpsPerCallee> ops = {Input{row}, Slice{0, row, op.in},
                                                          Slice{width, row, op.scores}, op};
  callees.body.ops.insert(callees.body.ops.end(), ops.begin(), ops.end());
}

}  // namespace

int count_routed_layers(const Program& program, int skipped_layers) {
  int layers = 0;
  int routed = 0;
  for (const Stage* stage : {&program.body, &program.output_stage}) {
    for (const Op& op : stage->ops) {
      if (marks_a_layer(op)) ++layers;
      if (routed_experts(op) != nullptr && (skipped_layers == 0 || layers > skipped_layers))
        ++routed;
    }
  }
  return routed;
}

ExpertSplit split_experts(const Program& program, int layers) {
  ExpertSplit split{.rest = {.values = program.values,
                             .ropes = program.ropes,
                             .outputs = program.outputs,
                             .carried = program.carried,
                             .cache = program.cache}};
  int callees = 0;
  for (Stage Program::*stage : {&Program::body, &Program::output_stage}) {
    std::vector<Op>& kept = (split.rest.*stage).ops;
    for (const Op& op : (program.*stage).ops) {
      const Experts* moved = callees < layers ? routed_experts(op) : nullptr;
      if (moved == nullptr) {
        kept.push_back(op);
        continue;
      }
      const ValueId row =
          split.rest.new_value(program[moved->in].width + program[moved->scores].width);
      kept.emplace_back(Concatenate{moved->in, moved->scores, row});
      kept.emplace_back(Offload{callees++, row, moved->out});
      add_callee(program, *moved, split.experts);
    }
  }
  for (Program* part : {&split.rest, &split.experts}) {
    keep_own_weights(program, *part);
    assign_buffers(*part);
  }
  return split;
}

}  // namespace plait::program
