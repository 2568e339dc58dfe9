#include "program/split_passes.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "program/compile.h"

namespace plait::program {
namespace {

struct Pass {
  std::vector<Op> ops;
  std::set<ValueId> spilled = {};
  std::set<ValueId> reloaded = {};
  std::set<ValueId> last_reloaded = {};  // No later pass needs these.
};

// Returns, for each op, how many values are made before it and read by it or later.
std::vector<int> count_live_values(std::span<const Op> ops, std::set<ValueId> live) {
  std::vector<int> counts(ops.size());
  for (size_t at = ops.size(); at-- > 0;) {
    for (const ValueId id : outputs_of(ops[at])) live.erase(id);
    for (const ValueId id : inputs_of(ops[at])) live.insert(id);
    counts[at] = static_cast<int>(live.size());
  }
  return counts;
}

// A layer starts at the last place before its attention that the fewest values cross, which is
// usually only the residual stream. Both of its passes start there, and so both repeat its norm.
std::vector<Pass> cut_into_passes(std::span<const Op> ops, const std::set<ValueId>& outputs) {
  const std::vector<int> live = count_live_values(ops, outputs);
  std::vector<Pass> passes(1);
  size_t start = 0;
  for (size_t at = 0; at < ops.size(); ++at) {
    if (live[at] <= live[start]) start = at;
    passes.back().ops.push_back(ops[at]);
    if (std::holds_alternative<Input>(ops[at])) {
      PLAIT_CHECK(passes.size() == 1);
      start = at + 1;
    }
    if (!mixes_tokens(ops[at])) continue;
    const auto* attention = std::get_if<Attention>(&ops[at]);
    PLAIT_CHECK(attention != nullptr && !attention->shape.causal);
    const std::span<const Op> own = ops.subspan(start, at + 1 - start);
    passes.back().ops.resize(passes.back().ops.size() - own.size());
    for (const bool stores : {true, false}) {
      passes.push_back({{own.begin(), own.end()}});
      auto& half = std::get<Attention>(passes.back().ops.back());
      half.stores = stores;
      half.attends = !stores;
    }
    start = at + 1;
  }
  return passes;
}

// Keeps the ops, and the parts of matmuls, that store or that make what is `needed`. That then has
// what they read from before the pass.
void keep_needed_ops(std::vector<Op>& ops, std::set<ValueId>& needed) {
  std::vector<Op> kept;
  for (auto op = ops.rbegin(); op != ops.rend(); ++op) {
    if (auto* matmul = std::get_if<MatMul>(&*op)) {
      std::erase_if(matmul->parts,
                    [&](const MatMul::Part& part) { return !needed.contains(part.out); });
    }
    const auto* attention = std::get_if<Attention>(&*op);
    bool is_needed = attention != nullptr && attention->stores;
    for (const ValueId id : outputs_of(*op)) is_needed |= needed.erase(id) > 0;
    if (!is_needed) continue;
    for (const ValueId id : inputs_of(*op)) needed.insert(id);
    kept.push_back(std::move(*op));
  }
  ops.assign(kept.rbegin(), kept.rend());
}

// Works back from the last pass. A value is spilled by the last pass that could make it.
void find_spills(std::vector<Pass>& passes, const std::set<ValueId>& outputs) {
  std::set<ValueId> pending;
  for (auto pass = passes.rbegin(); pass != passes.rend(); ++pass) {
    for (const Op& op : pass->ops) {
      for (const ValueId id : outputs_of(op)) {
        if (pending.erase(id) > 0) pass->spilled.insert(id);
      }
    }
    pass->reloaded = pass == passes.rbegin() ? outputs : pass->spilled;
    keep_needed_ops(pass->ops, pass->reloaded);
    for (const ValueId id : pass->reloaded) {
      if (pending.insert(id).second) pass->last_reloaded.insert(id);
    }
  }
}

}  // namespace

Program split_passes(const Program& compiled) {
  Program split = compiled;
  std::vector<Op> ops = std::exchange(split.body.ops, {});
  for (Op& op : std::exchange(split.output_stage.ops, {})) ops.push_back(std::move(op));
  split.carried.clear();
  std::set<ValueId> outputs;
  for (Output& output : split.outputs) {
    output.rows = Output::Rows::every_token;
    outputs.insert(output.value);
  }
  std::vector<Pass> passes = cut_into_passes(ops, outputs);
  find_spills(passes, outputs);

  // A pass reloads first and spills last, so the new residual stream takes the old one's slot.
  std::map<ValueId, int> slots;
  std::multimap<int, int> free_slots;  // By stride.
  for (const Pass& pass : passes) {
    std::vector<Op>& body = split.body.ops;
    for (const ValueId id : pass.reloaded) body.emplace_back(Reload{slots.at(id), id});
    for (const ValueId id : pass.last_reloaded) free_slots.emplace(split[id].stride(), slots[id]);
    body.insert(body.end(), pass.ops.begin(), pass.ops.end());
    for (const ValueId id : pass.spilled) {
      const auto reused = free_slots.extract(split[id].stride());
      slots[id] = reused ? reused.mapped() : split.cache.state_slots++;
      body.emplace_back(Spill{slots[id], id});
    }
    split.pass_ends.push_back(static_cast<int>(body.size()));
  }
  assign_buffers(split);
  return split;
}

}  // namespace plait::program
