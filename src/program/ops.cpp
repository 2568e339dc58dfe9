#include "program/ops.h"

#include "base/overloaded.h"

namespace plait::program {

using Values = std::vector<ValueId>;

Values inputs_of(const Op& op) {
  return std::visit(
      Overloaded{[](const Input&) { return Values{}; }, [](const Embed&) { return Values{}; },
                 [](const Norm& norm) { return Values{norm.in}; },
                 [](const Activate& activate) { return Values{activate.in}; },
                 [](const Gather& gather) { return Values{gather.in}; },
                 [](const Scale& scale) { return Values{scale.in}; },
                 [](const Slice& slice) { return Values{slice.in}; },
                 [](const AllGather& gather) { return Values{gather.in}; },
                 [](const Offload& offload) { return Values{offload.in}; },
                 [](const Combine& combine) {
                   return Values{combine.left, combine.right};
                 },
                 [](const Concatenate& both) {
                   return Values{both.left, both.right};
                 },
                 [](const Experts& experts) {
                   return Values{experts.in, experts.scores};
                 },
                 [](const Attention& heads) {
                   return Values{heads.query, heads.key, heads.value};
                 },
                 [](const Convolve& filter) { return Values{filter.in}; },
                 [](const DeltaRule& rule) {
                   return Values{rule.query, rule.key, rule.value, rule.dt, rule.beta};
                 },
                 [](const MatMul& matmul) {
                   Values values{matmul.in};
                   for (const MatMul::Part& part : matmul.parts) {
                     if (part.residual) values.push_back(*part.residual);
                   }
                   return values;
                 }},
      op);
}

TokenMixing token_mixing(const Op& op) {
  if (std::holds_alternative<Attention>(op) || std::holds_alternative<DeltaRule>(op)) {
    return TokenMixing::whole_context;
  }
  return std::holds_alternative<Convolve>(op) ? TokenMixing::local : TokenMixing::none;
}

Values outputs_of(const Op& op) {
  return std::visit(Overloaded{[](const auto& single) { return Values{single.out}; },
                               [](const MatMul& matmul) {
                                 Values values;
                                 values.reserve(matmul.parts.size());
                                 for (const auto& part : matmul.parts) values.push_back(part.out);
                                 return values;
                               }},
                    op);
}

}  // namespace plait::program
