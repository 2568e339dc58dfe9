// The buffer pass: liveness, and a first-fit place for each value.
#include <algorithm>
#include <map>
#include <set>

#include "program/compile.h"

namespace plait::program {
namespace {

class Allocator {
 public:
  int take(int size) {
    int start = 0;
    for (const auto& [offset, length] : taken_) {
      if (offset - start >= size) break;
      start = offset + length;
    }
    taken_[start] = size;
    peak_ = std::max(peak_, start + size);
    return start;
  }
  void release(int offset) { taken_.erase(offset); }
  int peak() const { return peak_; }

 private:
  std::map<int, int> taken_;  // It maps offsets to sizes.
  int peak_ = 0;
};

// `given` values exist before the stage's first op, and `kept` ones outlive its last.
void assign_stage(Program& program, Stage& stage, int Value::*offset,
                  const std::vector<ValueId>& given, const std::vector<ValueId>& kept) {
  std::map<ValueId, size_t> last_use;
  for (size_t at = 0; at < stage.ops.size(); ++at) {
    for (const ValueId value : outputs_of(stage.ops[at])) last_use[value] = at;
    for (const ValueId value : inputs_of(stage.ops[at])) last_use[value] = at;
  }
  for (const ValueId value : kept) last_use.erase(value);
  std::vector<std::vector<ValueId>> dying(stage.ops.size());
  for (const auto& [value, at] : last_use) dying[at].push_back(value);

  Allocator allocator;
  std::set<ValueId> placed;  // Several passes may make the same value.
  const auto place = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) {
      if (placed.insert(id).second) program[id].*offset = allocator.take(program[id].stride());
    }
  };
  place(given);
  for (size_t at = 0; at < stage.ops.size(); ++at) {
    place(outputs_of(stage.ops[at]));  // This precedes releasing the inputs, so they never overlap.
    for (const ValueId value : dying[at]) allocator.release(program[value].*offset);
  }
  stage.floats_per_row = allocator.peak();
}

}  // namespace

void assign_buffers(Program& program) {
  std::vector<ValueId> kept_by_body = program.carried;
  std::vector<ValueId> kept_by_head;
  for (const Output& output : program.outputs) {
    (output.rows == Output::Rows::picked ? kept_by_head : kept_by_body).push_back(output.value);
  }
  assign_stage(program, program.body, &Value::body_offset, {}, kept_by_body);
  assign_stage(program, program.output_stage, &Value::output_offset, program.carried, kept_by_head);
}

}  // namespace plait::program
