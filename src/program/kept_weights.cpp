#include "program/kept_weights.h"

#include "base/overloaded.h"

namespace plait::program {
namespace {

class WeightKeeper {
 public:
  WeightKeeper(const Program& whole, Program& part)
      : whole_(whole), part_(part), new_ids_(whole.weights.size()) {}

  void keep_for(Op& op) {
    std::visit(Overloaded{[](Input&) {},
                          [](Activate&) {},
                          [](Combine&) {},
                          [](Concatenate&) {},
                          [](Scale&) {},
                          [](AllGather&) {},
                          [](Slice&) {},
                          [](Offload&) {},
                          [](ImageInput&) {},
                          [](Spill&) {},
                          [](Reload&) {},
                          [this](Clip& clip) { keep(clip.low, clip.high); },
                          [this](Embed& embed) { keep(embed.table, embed.updates); },
                          [this](Norm& norm) { keep(norm.gain, norm.bias); },
                          [this](Attention& attention) {
                            keep(attention.sinks);
                            if (attention.bias) keep(attention.bias->table);
                          },
                          [this](Convolve& filter) { keep(filter.filters, filter.bias); },
                          [this](LinearAttention& heads) { keep(heads.a_log, heads.bonus); },
                          [this](Gather& gather) { keep(gather.order); },
                          [this](MatMul& matmul) {
                            for (MatMul::Part& part : matmul.parts) keep(part.main, part.factor);
                          },
                          [this](Affine& affine) { keep(affine.gain, affine.bias); },
                          [this](HeadMatMul& matmul) {
                            for (WeightId& id : matmul.heads) keep(id);
                          },
                          [this](Experts& experts) {
                            keep(experts.selection_bias, experts.expert_scales);
                            for (auto& each : experts.experts) keep(each.gate, each.up, each.down);
                          }},
               op);
  }

 private:
  template <class... Uses>
  void keep(Uses&... uses) {
    (rename(uses), ...);
  }
  template <class Use>
  void rename(std::optional<Use>& use) {
    if (use) rename(*use);
  }
  void rename(Projection& by) { keep(by.weight, by.bias, by.updates); }
  void rename(std::vector<LowRankUpdate>& updates) {
    for (LowRankUpdate& update : updates) rename(update.a);
    for (LowRankUpdate& update : updates) rename(update.b);
  }
  void rename(WeightId& id) {
    std::optional<WeightId>& new_id = new_ids_[static_cast<size_t>(id)];
    if (!new_id) {
      new_id = static_cast<WeightId>(part_.weights.size());
      part_.weights.push_back(whole_[id]);
    }
    id = *new_id;
  }

  const Program& whole_;
  Program& part_;
  std::vector<std::optional<WeightId>> new_ids_;
};

}  // namespace

void keep_own_weights(const Program& whole, Program& part) {
  WeightKeeper keeper(whole, part);
  for (Op& op : part.body.ops) keeper.keep_for(op);
  for (Op& op : part.output_stage.ops) keeper.keep_for(op);
}

}  // namespace plait::program
