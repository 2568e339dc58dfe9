#include "backend/reference/reference_backend.h"

#include <algorithm>

#include "backend/arithmetic.h"
#include "backend/host/host_executor.h"
#include "backend/host/routing.h"
#include "backend/reference/reference_attention.h"
#include "backend/reference/reference_low_rank.h"
#include "backend/reference/reference_math.h"
#include "backend/reference/reference_recurrence.h"

namespace plait::backend {
namespace {
using program::Program;

class ReferenceExecutor final : public HostExecutor {
 public:
  ReferenceExecutor(const Program& program, std::shared_ptr<const Weights> weights,
                    const Capacity& capacity)
      : HostExecutor(program, std::move(weights), capacity, reference::page_bytes(program.cache)) {}

 private:
  Rows cleared(program::ValueId id) const {
    const Rows out = value(id);
    std::fill_n(out.data, std::int64_t{rows()} * out.stride, 0.0F);
    return out;
  }

  void run(const program::Norm& op) override {
    const Rows out = cleared(op.out);
    const int size = program()[op.gain].columns;
    for (int row = 0; row < rows(); ++row) {
      for (int first = 0; first < out.width; first += size) {
        reference::normalize(op, value(op.in)[row].subspan(first, size), weights().vector(op.gain),
                             weights().vector(op.bias), out[row].subspan(first, size));
      }
    }
  }

  float project(const reference::MatMulInput& in, const program::Projection& by, int column,
                const reference::LowRankTerm* update = nullptr) const {
    float sum = in.dot(program()[by.weight].format,
                       weights().panel(by.weight, column / program::kPanelRows),
                       column % program::kPanelRows);
    if (update != nullptr) sum = update->add_to(sum, column);
    return by.bias ? sum + weights().vector(by.bias)[column] : sum;
  }

  void run(const program::MatMul& op) override {
    const Rows input = value(op.in);
    for (const program::MatMul::Part& part : op.parts) {
      const Rows out = cleared(part.out);
      for (int row = 0; row < rows(); ++row) {
        const reference::MatMulInput in(padded(input, row));
        const reference::LowRankTerm main(*this, part.main, row, padded(input, row));
        const reference::LowRankTerm factor(*this, part.factor.value_or(program::Projection{}), row,
                                            padded(input, row));
        for (int column = 0; column < out.width; ++column) {
          float result =
              reference::activate(part.activation, project(in, part.main, column, &main));
          if (part.factor) result *= project(in, *part.factor, column, &factor);
          if (part.residual) result += value(*part.residual)[row][column];
          out[row][column] = result;
        }
      }
    }
  }

  void expand_row(program::WeightId b, std::span<float> shrunk, std::span<float> out) override {
    const reference::LowRankTerm update(*this, b, shrunk);
    for (int column = 0; column < program()[b].rows; ++column) {
      out[column] = update.add_to(out[column], column);
    }
  }

  void run(const program::HeadMatMul& op) override {
    const Rows input = value(op.in);
    const Rows out = cleared(op.out);
    const size_t inputs = input.width / op.heads.size();
    const size_t outputs = out.width / op.heads.size();
    for (int row = 0; row < rows(); ++row) {
      for (size_t head = 0; head < op.heads.size(); ++head) {
        const reference::MatMulInput in(input[row].subspan(head * inputs, inputs));
        for (int at = 0; at < program()[op.heads[head]].rows; ++at) {
          out[row][head * outputs + at] = project(in, {op.heads[head]}, at);
        }
      }
    }
  }

  // Scaling the input is the same as scaling what the first matrices make of it.
  void expand(const program::Experts& op, const Choice& choice, int row,
              std::span<float> inner) const {
    const program::Experts::Expert& expert = op.experts[choice.expert];
    const reference::MatMulInput in(padded(value(op.in), row));
    const float factor = op.rule.weighs_input ? choice.routing_weight : 1;
    for (int at = 0; at < program()[expert.up.weight].rows; ++at) {
      const float up = project(in, expert.up, at) * factor;
      inner[at] = expert.gate
                      ? reference::gated(op.rule, project(in, *expert.gate, at) * factor, up)
                      : reference::activate(op.rule.activation, up);
    }
  }

  void run(const program::Experts& op) override {
    using enum program::Experts::Phase;
    const Rows out = cleared(op.out);
    std::vector<float> scratch(
        round_up(program()[op.experts[0].up.weight].rows, program::kBlockColumns));
    const Rows between = value(op.phase == gate_up ? op.out : op.in);
    const int run_floats = between.stride / op.rule.top_k;
    std::vector<Choice> choices(op.rule.top_k);
    for (int row = 0; row < rows(); ++row) {
      router(op).route(value(op.scores)[row], choices);
      for (int turn = 0; turn < op.rule.top_k; ++turn) {
        const Choice& choice = choices[turn];
        const program::Experts::Expert& expert = op.experts[choice.expert];
        const std::span<float> inner =
            op.phase == both ? scratch
                             : padded(between, row).subspan(turn * run_floats, run_floats);
        if (op.phase != down) expand(op, choice, row, inner);
        if (op.phase == gate_up) continue;
        const reference::MatMulInput middle(inner);
        const float factor = op.rule.weighs_input ? 1 : choice.routing_weight;
        for (int column = 0; column < out.width; ++column) {
          out[row][column] += factor * project(middle, expert.down, column);
        }
      }
    }
  }

  void run(const program::Attention& op) override {
    if (op.attends) cleared(op.out);
    reference::attend(*this, op, capacity().cache_type);
  }

  void run(const program::Convolve& op) override {
    cleared(op.out);
    reference::convolve(*this, op);
  }

  void run(const program::LinearAttention& op) override {
    cleared(op.out);
    reference::attend_linearly(*this, op);
  }

  void run(const program::Activate& op) override {
    const Rows out = cleared(op.out);
    for (int row = 0; row < rows(); ++row) {
      std::ranges::transform(value(op.in)[row], out[row].begin(),
                             [&](float x) { return reference::activate(op.activation, x); });
    }
  }

  void run(const program::Combine& op) override {
    const Rows out = cleared(op.out);
    for (int row = 0; row < rows(); ++row) {
      std::ranges::transform(value(op.left)[row], value(op.right)[row], out[row].begin(),
                             [&](float a, float b) { return reference::combine(op.kind, a, b); });
    }
  }

  void run(const program::Scale& op) override {
    const Rows out = cleared(op.out);
    for (int row = 0; row < rows(); ++row) {
      std::ranges::transform(value(op.in)[row], out[row].begin(),
                             [&](float x) { return reference::soft_cap(x * op.factor, op.cap); });
    }
  }
};

class ReferenceBackend final : public Backend {
 public:
  std::string description() const override { return "scalar reference"; }

  Footprint footprint(const Program& program, const Capacity& capacity) const override {
    return {HostWeights::bytes(program), HostExecutor::buffer_bytes(program, capacity),
            reference::page_bytes(program.cache), HostExecutor::state_bytes(program)};
  }

  std::shared_ptr<const Weights> load(const Program& program, const program::WeightSource& source,
                                      const LoadOptions& options) override {
    ThreadPool alone(1);
    return std::make_shared<HostWeights>(program, source, alone, options);
  }

  std::unique_ptr<Executor> bind(const Program& program, std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) override {
    return std::make_unique<ReferenceExecutor>(program, std::move(weights), capacity);
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace plait::backend
