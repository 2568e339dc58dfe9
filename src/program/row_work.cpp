#include "program/row_work.h"

#include <span>

namespace plait::program {

std::vector<WeightId> matrices_for_a_row(const Stage& stage) {
  std::vector<WeightId> matrices;
  for (const Op& op : stage.ops) {
    if (const auto* matmul = std::get_if<MatMul>(&op)) {
      for (const MatMul::Part& part : matmul->parts) {
        matrices.push_back(part.main.weight);
        if (part.factor) matrices.push_back(part.factor->weight);
      }
    } else if (const auto* experts = std::get_if<Experts>(&op)) {
      for (const auto& each : std::span(experts->experts).first(experts->rule.top_k)) {
        for (const WeightId id : each.matrices()) matrices.push_back(id);
      }
    } else if (const auto* by_head = std::get_if<HeadMatMul>(&op)) {
      matrices.insert(matrices.end(), by_head->heads.begin(), by_head->heads.end());
    }
  }
  return matrices;
}

}  // namespace plait::program
