#include "program/ops.h"

#include "base/overloaded.h"

namespace plait::program {

using Values = std::vector<ValueId>;

std::vector<WeightId> Experts::Expert::matrices() const {
  if (!gate) return {up.weight, down.weight};
  return {gate->weight, up.weight, down.weight};
}

Values inputs_of(const Op& op) {
  return std::visit(Overloaded{[](const Input&) { return Values{}; },
                               [](const Embed&) { return Values{}; },
                               [](const Reload&) { return Values{}; },
                               [](const Spill& spill) { return Values{spill.in}; },
                               [](const ImageInput& images) { return Values{images.in}; },
                               [](const Clip& clip) { return Values{clip.in}; },
                               [](const Norm& norm) { return Values{norm.in}; },
                               [](const Activate& activate) { return Values{activate.in}; },
                               [](const Affine& affine) { return Values{affine.in}; },
                               [](const HeadMatMul& matmul) { return Values{matmul.in}; },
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
                                 if (!heads.attends) return Values{heads.key, heads.value};
                                 Values values{heads.query, heads.key, heads.value};
                                 if (!heads.stores && !heads.shape.causal)
                                   values.resize(1);  // A pass stored.
                                 if (heads.latent_query) values.push_back(*heads.latent_query);
                                 return values;
                               },
                               [](const Convolve& filter) { return Values{filter.in}; },
                               [](const LinearAttention& heads) {
                                 Values values{heads.query, heads.key, heads.value};
                                 if (heads.dt) values.push_back(*heads.dt);
                                 if (heads.beta) values.push_back(*heads.beta);
                                 return values;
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

bool mixes_tokens(const Op& op) {
  return std::holds_alternative<Convolve>(op) || marks_a_layer(op);
}

bool marks_a_layer(const Op& op) {
  if (const auto* filter = std::get_if<Convolve>(&op)) return filter->is_main_mixer;
  return std::holds_alternative<Attention>(op) || std::holds_alternative<LinearAttention>(op);
}

Values outputs_of(const Op& op) {
  return std::visit(Overloaded{[](const auto& single) { return Values{single.out}; },
                               [](const Spill&) { return Values{}; },
                               [](const Attention& heads) {
                                 return heads.attends ? Values{heads.out} : Values{};
                               },
                               [](const MatMul& matmul) {
                                 Values values;
                                 values.reserve(matmul.parts.size());
                                 for (const auto& part : matmul.parts) values.push_back(part.out);
                                 return values;
                               }},
                    op);
}

}  // namespace plait::program
