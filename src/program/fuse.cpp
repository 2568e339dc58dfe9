// The fusion pass.
#include <algorithm>
#include <map>

#include "program/compile.h"

namespace plait::program {
namespace {

// Takes the recorded ops in order. Each is absorbed by a MatMul before it, or kept.
class Fuser {
 public:
  explicit Fuser(const Program& program) {
    for (const Op& op : program.body.ops) {
      for (const ValueId value : inputs_of(op)) ++readers_[value];
    }
    for (const Output& output : program.outputs) ++readers_[output.value];
  }

  void add(const Op& op) {
    const std::optional<size_t> host =
        std::visit([this](const auto& each) { return this->absorb(each); }, op);
    for (const ValueId value : outputs_of(op)) producer_[value] = host.value_or(ops_.size());
    if (!host) ops_.push_back(op);
  }

  std::vector<Op> take() { return std::move(ops_); }

 private:
  using Host = std::optional<size_t>;  // The index of the op that absorbed the work.

  static Host absorb(const auto& /*op*/) { return std::nullopt; }

  Host absorb(const MatMul& op) {
    const auto [entry, is_first] = matmul_reading_.try_emplace(op.in, ops_.size());
    if (is_first) return std::nullopt;
    auto& parts = std::get<MatMul>(ops_[entry->second]).parts;
    parts.insert(parts.end(), op.parts.begin(), op.parts.end());
    return entry->second;
  }

  Host absorb(const Activate& op) {
    MatMul::Part* part = extensible_part(op.in);
    if (part == nullptr || !is_plain(*part) || !fits_an_epilogue(op.activation))
      return std::nullopt;
    part->activation = op.activation;
    part->out = op.out;
    return producer_[op.in];
  }

  Host absorb(const Combine& op) {
    for (const auto& [first, second] : {std::pair{op.left, op.right}, {op.right, op.left}}) {
      if ((op.kind == Combine::Kind::add && absorb_residual(first, second, op.out)) ||
          (op.kind == Combine::Kind::multiply && absorb_factor(first, second, op.out))) {
        return producer_[first];
      }
    }
    return std::nullopt;
  }

  bool absorb_residual(ValueId matmul, ValueId residual, ValueId out) {
    MatMul::Part* part = extensible_part(matmul);
    if (part == nullptr || producer_[residual] >= producer_[matmul]) return false;
    part->residual = residual;
    part->out = out;
    return true;
  }

  bool absorb_factor(ValueId matmul, ValueId factor, ValueId out) {
    MatMul::Part* part = extensible_part(matmul);
    const MatMul::Part* other = extensible_part(factor);
    if (part == nullptr || other == nullptr || producer_[matmul] != producer_[factor] ||
        part->factor || !is_plain(*other)) {
      return false;
    }
    part->factor = other->main;
    part->out = out;
    std::erase_if(std::get<MatMul>(ops_[producer_[matmul]]).parts,
                  [&](const MatMul::Part& each) { return each.out == factor; });
    return true;
  }

  static bool is_plain(const MatMul::Part& part) {
    return part.activation == Activation::none && !part.factor;
  }

  // Returns the part that makes `value`, if nothing else needs the value and the part has room for
  // more.
  MatMul::Part* extensible_part(ValueId value) {
    auto* matmul = std::get_if<MatMul>(&ops_[producer_[value]]);
    if (matmul == nullptr || readers_[value] != 1) return nullptr;
    MatMul::Part& part = *std::ranges::find(matmul->parts, value, &MatMul::Part::out);
    return part.residual ? nullptr : &part;
  }

  std::vector<Op> ops_;
  std::map<ValueId, int> readers_;
  std::map<ValueId, size_t> producer_;
  std::map<ValueId, size_t> matmul_reading_;
};

}  // namespace

void fuse(Program& program) {
  Fuser fuser(program);
  for (const Op& op : program.body.ops) fuser.add(op);
  program.body.ops = fuser.take();
}

}  // namespace plait::program
