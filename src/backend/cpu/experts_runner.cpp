#include "backend/cpu/experts_runner.h"

#include <algorithm>
#include <numeric>

#include "backend/cpu/tiling.h"

namespace plait::backend::cpu {
namespace {
using program::Experts;
using program::kBlockColumns;
using program::kPanelRows;
using program::Program;
using program::Projection;
using program::Weight;

static_assert(kPanelRows == kBlockColumns, "One matmul's panel is a block of the next's input.");

// Returns the size of one token's input to the matrix.
std::int64_t operand_bytes(const Weight& weight) {
  const std::int64_t block_bytes =
      weight.format.is_float() ? kBlockColumns * sizeof(float) : sizeof(ActivationBlock);
  return ceil_div(weight.columns, kBlockColumns) * block_bytes;
}

bool up_has_own_operand(const Program& program, const Experts::Expert& expert) {
  return program[expert.up.weight].format != program[expert.activated().weight].format;
}

std::int64_t assignment_bytes(const Program& program, const Experts::Expert& expert) {
  return operand_bytes(program[expert.activated().weight]) +
         operand_bytes(program[expert.down.weight]) +
         (up_has_own_operand(program, expert) ? operand_bytes(program[expert.up.weight]) : 0);
}

// Calls use(panels) for as many panels at a time as one kernel call takes.
template <class Use>
void for_each_call(Range panels, int tokens, const Use& use) {
  const int together = std::min(kPanelTokens / tokens, kMaxPanels);
  for (int first = panels.first; first < panels.end; first += together) {
    use(Range{first, std::min(first + together, panels.end)});
  }
}

void clamp(const Experts::Clamp& by, std::span<float> gates, float* ups) {
  const float limit = by.limit;
  const float slope = by.slope;
  for (size_t at = 0; at < gates.size(); ++at) {
    gates[at] = std::min(gates[at], limit) * slope;
    ups[at] = (std::min(std::max(ups[at], -limit), limit) + 1) / slope;
  }
}

}  // namespace

// A group's input to one projection, in the form that its weights need.
class ExpertsRunner::Operand {
 public:
  Operand(const ExpertsRunner& runner, const Projection& by, int tokens, std::byte* memory)
      : runner_(runner),
        by_(by),
        weight_(runner.step_.program()[by.weight]),
        columns_(round_up(weight_.columns, kBlockColumns)),
        tokens_(tokens),
        memory_(memory) {}

  std::byte* end() const { return memory_ + tokens_ * operand_bytes(weight_); }

  void write(int token, int first_block, std::span<const float> values) const {
    if (weight_.format.is_float()) {
      std::ranges::copy(values, floats() + token * columns_ + first_block * kBlockColumns);
    } else {
      runner_.kernels_.quantize(ActivationForm(weight_.format), values,
                                blocks() + first_block * tokens_ + token, tokens_);
    }
  }

  // The sums are [panel][token][row], and include the bias.
  void multiply(Range panels, float* sums) const {
    const HostWeights& weights = runner_.step_.weights();
    runner_.kernels_.matmul({.format = &weight_.format,
                             .first_panel = weights.panel(by_.weight, panels.first),
                             .panels = panels.end - panels.first,
                             .columns = columns_,
                             .tokens = tokens_,
                             .blocks = blocks(),
                             .floats = floats(),
                             .sums = sums,
                             .side_by_side = runner_.pattern_.side_by_side()});
    if (!by_.bias) return;
    for (int panel = panels.first; panel < panels.end; ++panel) {
      const float* bias = weights.vector(*by_.bias) + panel * kPanelRows;
      for (int token = 0; token < tokens_; ++token, sums += kPanelRows) {
        for (int row = 0; row < kPanelRows; ++row) sums[row] += bias[row];
      }
    }
  }

 private:
  float* floats() const { return reinterpret_cast<float*>(memory_); }
  ActivationBlock* blocks() const { return reinterpret_cast<ActivationBlock*>(memory_); }

  const ExpertsRunner& runner_;
  const Projection& by_;
  const Weight& weight_;
  int columns_;
  int tokens_;
  std::byte* memory_;
};

struct ExpertsRunner::Operands {
  Operand gate;  // In an expert that has none, it is the same as `up`.
  Operand up;
  Operand down;
};

// Upper bounds on what a program's ops need, however the tokens are routed.
struct ExpertsRunner::Sizes {
  Sizes(const Program& program, const Capacity& capacity) {
    add(program, program.body, capacity.step_tokens);
    add(program, program.output_stage, capacity.picked_rows);
  }

  void add(const Program& program, const program::Stage& stage, std::int64_t rows) {
    for (const program::Op& each : stage.ops) {
      const auto* op = std::get_if<Experts>(&each);
      if (op == nullptr) continue;
      experts = std::max<std::int64_t>(experts, std::ssize(op->experts));
      assignments = std::max(assignments, rows * op->rule.top_k);
      for (const Experts::Expert& expert : op->experts) {
        operands_bytes =
            std::max(operands_bytes, rows * op->rule.top_k * assignment_bytes(program, expert));
      }
    }
  }

  std::int64_t groups() const { return experts + assignments / kChunkTokens; }

  std::int64_t experts = 0;
  std::int64_t assignments = 0;
  std::int64_t operands_bytes = 0;
};

std::int64_t ExpertsRunner::scratch_bytes(const Program& program, const Capacity& capacity) {
  const Sizes sizes(program, capacity);
  return sizes.operands_bytes +
         sizes.assignments * std::int64_t{sizeof(Choice) + sizeof(Assignment)} +
         sizes.experts * std::int64_t{sizeof(int)} + sizes.groups() * std::int64_t{sizeof(Group)};
}

ExpertsRunner::ExpertsRunner(const HostExecutor& step, const Capacity& capacity,
                             const Kernels& kernels, const ReadPattern& pattern, ThreadPool& pool)
    : ExpertsRunner(step, Sizes(step.program(), capacity), kernels, pattern, pool) {}

ExpertsRunner::ExpertsRunner(const HostExecutor& step, const Sizes& sizes, const Kernels& kernels,
                             const ReadPattern& pattern, ThreadPool& pool)
    : step_(step),
      kernels_(kernels),
      pattern_(pattern),
      pool_(pool),
      shares_(pool.threads()),
      operands_(sizes.operands_bytes, "the experts' inputs"),
      assignments_(sizes.assignments) {
  choices_.reserve(sizes.assignments);
  cursors_.reserve(sizes.experts);
  groups_.reserve(sizes.groups());
}

void ExpertsRunner::choose_experts() {
  const Rows scores = step_.value(op_->scores);
  const Rows out = step_.value(op_->out);
  const size_t top_k = op_->rule.top_k;
  const Router router = step_.router(*op_);
  choices_.resize(step_.rows() * top_k);
  pool_.for_each(step_.rows(), [&](int row, int /*thread*/) {
    router.route(scores[row], std::span(choices_).subspan(row * top_k, top_k));
    if (op_->phase != Experts::Phase::gate_up) std::ranges::fill(padded(out, row), 0.0F);
  });
}

// This is a counting sort by expert. Each expert's assignments are then cut into nearly equal
// groups.
void ExpertsRunner::make_groups() {
  cursors_.assign(op_->experts.size(), 0);
  for (const Choice& choice : choices_) ++cursors_[choice.expert];
  std::exclusive_scan(cursors_.begin(), cursors_.end(), cursors_.begin(), 0);
  const int top_k = op_->rule.top_k;
  for (int at = 0; at < std::ssize(choices_); ++at) {
    assignments_[cursors_[choices_[at].expert]++] = {at / top_k, at % top_k,
                                                     choices_[at].routing_weight};
  }

  groups_.clear();
  std::byte* operands = operands_.data();
  int first = 0;
  for (size_t index = 0; index < cursors_.size(); ++index) {
    const Experts::Expert& expert = op_->experts[index];
    for (int parts = ceil_div(cursors_[index] - first, kChunkTokens); parts > 0; --parts) {
      const int tokens = ceil_div(cursors_[index] - first, parts);
      groups_.push_back({&expert, std::span(assignments_).subspan(first, tokens), operands});
      operands += tokens * assignment_bytes(step_.program(), expert);
      first += tokens;
    }
  }
}

ExpertsRunner::Operands ExpertsRunner::operands_of(const Group& group) const {
  const Experts::Expert& expert = *group.expert;
  const auto tokens = static_cast<int>(group.assignments.size());
  const Operand gate(*this, expert.activated(), tokens, group.operands);
  const Operand up(*this, expert.up, tokens,
                   up_has_own_operand(step_.program(), expert) ? gate.end() : group.operands);
  return {gate, up, {*this, expert.down, tokens, up.end()}};
}

std::span<float> ExpertsRunner::between_phases(const Assignment& assignment) const {
  const Rows between = step_.value(op_->phase == Experts::Phase::gate_up ? op_->out : op_->in);
  const int floats = between.stride / op_->rule.top_k;
  return padded(between, assignment.row).subspan(assignment.turn * floats, floats);
}

void ExpertsRunner::gather(const Group& group) const {
  const Operands operands = operands_of(group);
  if (op_->phase == Experts::Phase::down) {
    for (int token = 0; token < std::ssize(group.assignments); ++token) {
      operands.down.write(token, 0, between_phases(group.assignments[token]));
    }
    return;
  }
  const bool twice = up_has_own_operand(step_.program(), *group.expert);
  const Rows in = step_.value(op_->in);
  for (int token = 0; token < std::ssize(group.assignments); ++token) {
    const std::span<const float> row = padded(in, group.assignments[token].row);
    operands.gate.write(token, 0, row);
    if (twice) operands.up.write(token, 0, row);
  }
}

void ExpertsRunner::weigh_sums(const Group& group, std::span<float> sums) {
  for (size_t at = 0; at < sums.size() / kPanelRows; ++at) {
    const float factor = group.assignments[at % group.assignments.size()].routing_weight;
    for (float& sum : sums.subspan(at * kPanelRows, kPanelRows)) sum *= factor;
  }
}

// Runs some panels of the gate and up projections, and writes those blocks of the down projection's
// input.
void ExpertsRunner::gate_up(const Group& group, Range panels) const {
  const Operands operands = operands_of(group);
  const auto tokens = static_cast<int>(group.assignments.size());
  const bool is_gated = group.expert->gate.has_value();
  alignas(64) float gates[kPanelTokens * kPanelRows];
  alignas(64) float ups[kPanelTokens * kPanelRows];
  alignas(64) float inner[kPanelTokens * kPanelRows];
  for_each_call(panels, tokens, [&](Range some) {
    const int width = (some.end - some.first) * kPanelRows;
    operands.gate.multiply(some, gates);
    if (is_gated) operands.up.multiply(some, ups);
    if (op_->rule.weighs_input) {
      weigh_sums(group, std::span(gates).first(tokens * width));
      if (is_gated) weigh_sums(group, std::span(ups).first(tokens * width));
    }
    if (op_->rule.clamp) clamp(*op_->rule.clamp, std::span(gates).first(tokens * width), ups);
    kernels_.finish({.panels = some.end - some.first,
                     .tokens = tokens,
                     .sums = gates,
                     .activation = op_->rule.activation,
                     .factor_sums = is_gated ? ups : nullptr,
                     .out = inner,
                     .stride = width});
    for (int token = 0; token < tokens; ++token) {
      const auto values = std::span(inner).subspan(token * width, width);
      if (op_->phase == Experts::Phase::gate_up) {
        std::ranges::copy(values,
                          &between_phases(group.assignments[token])[some.first * kPanelRows]);
      } else {
        operands.down.write(token, some.first, values);
      }
    }
  });
}

void ExpertsRunner::add_results(const Group& group, Range panels) const {
  const Operand down = operands_of(group).down;
  const Rows out = step_.value(op_->out);
  alignas(64) float sums[kPanelTokens * kPanelRows];
  for_each_call(panels, static_cast<int>(group.assignments.size()), [&](Range some) {
    down.multiply(some, sums);
    const float* results = sums;
    for (int panel = some.first; panel < some.end; ++panel) {
      for (const Assignment assignment : group.assignments) {
        float* total = out[assignment.row].data() + panel * kPanelRows;
        const float factor = op_->rule.weighs_input ? 1 : assignment.routing_weight;
        for (int row = 0; row < kPanelRows; ++row) total[row] += factor * results[row];
        results += kPanelRows;
      }
    }
  });
}

void ExpertsRunner::gate_up_all() {
  const auto groups = static_cast<int>(groups_.size());
  const int panels = step_.program()[op_->experts[0].up.weight].panels();
  const int parts = std::min(panels, ceil_div(kItemsPerThread * pool_.threads(), groups));
  shares_.for_each(pool_, groups * parts, [&](int item) {
    gate_up(groups_[item / parts], part_of(panels, item % parts, parts));
  });
}

// Threads divide the outputs, and each goes through all experts, so sums keep their order.
void ExpertsRunner::add_all_results() const {
  const int panels = step_.program()[op_->experts[0].down.weight].panels();
  // A small step waits for memory, which is fastest in long runs.
  const int most = step_.rows() > ReadPattern::kMaxRows ? kItemsPerThread : 1;
  const int per_thread = std::min(ceil_div(panels, kMaxPanels * pool_.threads()), most);
  const int stretches = std::min(panels, per_thread * pool_.threads());
  pool_.for_each(stretches, [&](int stretch, int /*thread*/) {
    for (const Group& group : groups_) add_results(group, part_of(panels, stretch, stretches));
  });
}

void ExpertsRunner::run(const Experts& op) {
  op_ = &op;
  choose_experts();
  make_groups();
  pool_.for_each(static_cast<int>(groups_.size()),
                 [&](int group, int /*thread*/) { gather(groups_[group]); });
  if (op.phase != Experts::Phase::down) gate_up_all();
  if (op.phase != Experts::Phase::gate_up) add_all_results();
}

}  // namespace plait::backend::cpu
