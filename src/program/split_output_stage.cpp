// The pass that moves the lm_head and the last MLP to the output stage, so that most rows of a
// prompt skip them.
#include <algorithm>
#include <set>

#include "program/compile.h"

namespace plait::program {

void split_output_stage(Program& program) {
  std::set<ValueId> for_every_token;
  std::set<ValueId> for_picked_rows;
  for (const Output& output : program.outputs) {
    (output.rows == Output::Rows::picked ? for_picked_rows : for_every_token).insert(output.value);
  }

  std::vector<Op> ops = std::move(program.body.ops);
  std::vector<Op>& body = program.body.ops = {};
  std::vector<Op>& head = program.output_stage.ops;
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    const std::vector<ValueId> inputs = inputs_of(*op);
    const std::vector<ValueId> outputs = outputs_of(*op);
    const bool reads_the_batch =
        inputs.empty() || mixes_tokens(*op) || std::holds_alternative<ImageInput>(*op);
    if (reads_the_batch ||
        std::ranges::any_of(outputs, [&](ValueId id) { return for_every_token.contains(id); })) {
      for_every_token.insert(inputs.begin(), inputs.end());
      body.push_back(std::move(*op));
    } else {
      for (const ValueId value : outputs) for_picked_rows.erase(value);
      for_picked_rows.insert(inputs.begin(), inputs.end());
      head.push_back(std::move(*op));
    }
  }
  std::ranges::reverse(body);
  std::ranges::reverse(head);
  program.carried.assign(for_picked_rows.begin(), for_picked_rows.end());
}

}  // namespace plait::program
