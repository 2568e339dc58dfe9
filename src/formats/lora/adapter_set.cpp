#include "formats/lora/adapter_set.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "formats/json_file.h"
#include "program/low_rank.h"

namespace plait::formats::lora {
namespace {

using program::LowRankUpdate;
using program::Weight;
using program::WeightId;

// It starts the name of a matrix whose columns a GGUF file has in another order than PEFT saw.
constexpr std::string_view kTiled = "tiled_";
constexpr std::string_view kMergeInstead =
    "Merge it with --lora, and serve that as a model of its own.";

}  // namespace

class AdapterSet::Binder {
 public:
  Binder(AdapterSet& set, std::span<const Adapter> adapters, program::Program& program)
      : set_(set), adapters_(adapters), program_(program), own_weights_(program.weights) {
    for (const Adapter& adapter : adapters) unused_.push_back(adapter.tensors().tensors);
  }

  void run() {
    for (program::Stage* stage : {&program_.body, &program_.output_stage}) {
      for (program::Op& op : stage->ops) std::visit([this](auto& each) { this->bind(each); }, op);
    }
    for (size_t index = 0; index < adapters_.size(); ++index) {
      refuse_unbound(adapters_[index]);
      note_saved_tables(index);
      refuse_unused(index);
    }
  }

 private:
  static void bind(auto& /*op*/) {}

  void bind(program::Gather& op) { orders_[op.out] = op.order; }

  void bind(program::Embed& op) {
    op.updates = updates_of(op.table, true, {});
    if (op.updates.empty() || program_[op.table].tensor.stored_columns == 0) return;
    fail("{} updates an embedding that is quantized in act order, which --lora-modules cannot. {}",
         adapters_[op.updates[0].adapter - 1].tensors().name, kMergeInstead);
  }

  void bind(program::MatMul& op) {
    const auto order = orders_.find(op.in);
    const auto bind_one = [&](program::Projection& by) {
      const program::Tensor& tensor = program_[by.weight].tensor;
      const bool is_ordered =
          tensor.stored_columns > 0 || tensor.name.find(kTiled) != std::string::npos;
      PLAIT_CHECK(!is_ordered || order != orders_.end());
      by.updates =
          updates_of(by.weight, false, is_ordered ? std::optional(order->second) : std::nullopt);
    };
    for (program::MatMul::Part& part : op.parts) {
      bind_one(part.main);
      if (part.factor) bind_one(*part.factor);
    }
  }

  // PEFT adapts the two uses of a tied table separately, and calls the second lm_head.
  static std::optional<Delta> delta_of(const Adapter& adapter, Weight weight, bool is_embedding) {
    if (weight.tensor.stored_columns > 0) weight.columns = weight.tensor.stored_columns;
    if (const size_t at = weight.tensor.name.find(kTiled); at != std::string::npos) {
      weight.tensor.name.erase(at, kTiled.size());
    }
    auto delta = adapter.find_delta(weight, is_embedding);
    if (delta || is_embedding || weight.role != Weight::Role::vocabulary) return delta;
    weight.tensor.name = "lm_head.weight";
    return adapter.find_delta(weight, false);
  }

  // A step reads the As of a matrix and then its Bs, so they are added in that order.
  std::vector<LowRankUpdate> updates_of(WeightId id, bool is_embedding,
                                        std::optional<WeightId> order) {
    const Weight weight = program_[id];
    bound_.insert(static_cast<size_t>(id));
    std::vector<LowRankUpdate> updates;
    std::vector<Delta> deltas;
    for (size_t index = 0; index < adapters_.size(); ++index) {
      const std::optional<Delta> delta = delta_of(adapters_[index], weight, is_embedding);
      if (!delta) continue;
      Factor a{delta->a};
      if (order) a.input_order = program_[*order];
      // The projections of one stacked tensor share their A.
      const std::string variant = order ? program_[*order].tensor.name : "";
      updates.push_back({static_cast<int>(index) + 1,
                         add_factor(index, std::move(a), variant, weight,
                                    is_embedding ? weight.rows : weight.columns, *delta)});
      deltas.push_back(*delta);
    }
    for (size_t at = 0; at < updates.size(); ++at) {
      Weight rows{{},
                  Weight::Role::projection,
                  is_embedding ? weight.columns : weight.rows,
                  rank_of(deltas[at])};
      if (!is_embedding) rows.tensor = weight.tensor;
      updates[at].b =
          add_factor(updates[at].adapter - 1,
                     {.stored = deltas[at].b, .scale = deltas[at].scale, .rows_of_b = rows},
                     std::to_string(static_cast<int>(id)), weight, rows.rows, deltas[at]);
    }
    return updates;
  }

  static int rank_of(const Delta& delta) { return static_cast<int>(delta.a->shape()[0]); }

  WeightId add_factor(size_t index, Factor factor, const std::string& variant,
                      const Weight& updated, int rows, const Delta& delta) {
    const Adapter& adapter = adapters_[index];
    const std::string& tensor = adapter.name_of(*factor.stored);
    factor.place = fmt::format("{}: {}", adapter.tensors().name, text_excerpt(tensor));
    if (rank_of(delta) > program::kMaxLoraRank) {
      fail("{} has a rank of {}, and --lora-modules takes up to {}. {}", factor.place,
           rank_of(delta), program::kMaxLoraRank, kMergeInstead);
    }
    factor.stored->check_readable();
    unused_[index].erase(tensor);
    const program::WeightFormat format = program::low_rank_format(updated.format);
    const std::string name =
        fmt::format("{} (adapter {}, {} bits, {})", tensor, index + 1, format.bits, variant);
    const auto [entry, is_new] =
        ids_.try_emplace(name, static_cast<WeightId>(program_.weights.size()));
    if (is_new) {
      program_.weights.push_back({{name}, Weight::Role::low_rank, rows, rank_of(delta), format});
      set_.factors_.emplace(name, std::move(factor));
    }
    return entry->second;
  }

  void note_saved_tables(size_t index) {
    const Adapter& adapter = adapters_[index];
    std::optional<size_t> last_table;
    const auto note = [&](size_t table, const std::string& tensor) {
      const Weight& weight = own_weights_[table];
      const auto stored = adapter.tensors().find(tensor);
      if (!stored || weight.tensor.stored_columns > 0) return;
      const std::string& name = adapter.name_of(*stored);
      if (adapter.trains_whole(name) || unused_[index].erase(name) == 0) return;
      const std::string place = fmt::format("{}: {}", adapter.tensors().name, text_excerpt(name));
      if (stored->shape() != std::vector<std::int64_t>{weight.rows, weight.columns}) {
        fail(
            "{} is not of the model's size, [{}, {}], and the vocabulary cannot change. Merge the "
            "adapter with PEFT's merge_and_unload(), and serve the result.",
            place, weight.rows, weight.columns);
      }
      stored->check_readable();
      set_.tables_.try_emplace(static_cast<WeightId>(table), Table{weight})
          .first->second.copies.push_back({stored, place});
    };
    for (size_t table = 0; table < own_weights_.size(); ++table) {
      if (own_weights_[table].role != Weight::Role::vocabulary) continue;
      note(table, own_weights_[table].tensor.name);
      last_table = table;
    }
    if (last_table) note(*last_table, "lm_head.weight");
  }

  // An absorbed weight is a part of a tensor whose other parts are not.
  void refuse_unbound(const Adapter& adapter) const {
    for (size_t id = 0; id < own_weights_.size(); ++id) {
      const Weight& weight = own_weights_[id];
      if (bound_.contains(id) || weight.tensor.is_absorbed) continue;
      if (!delta_of(adapter, weight, false) && !delta_of(adapter, weight, true)) continue;
      fail(
          "{} updates {}, but --lora-modules cannot update experts or latent attention's heads. {}",
          adapter.tensors().name, text_excerpt(weight.tensor.name), kMergeInstead);
    }
  }

  void refuse_unused(size_t index) const {
    const auto& unused = unused_[index];
    if (unused.empty()) return;
    const Adapter& adapter = adapters_[index];
    for (const Weight& weight : own_weights_) {
      const auto whole = adapter.tensors().find(weight.tensor.name);
      if (whole && unused.contains(adapter.name_of(*whole))) refuse_whole(adapter, *whole);
    }
    if (adapter.trains_whole(unused.begin()->first)) refuse_whole(adapter, *unused.begin()->second);
    adapter.refuse_misfits(unused);
  }

  [[noreturn]] static void refuse_whole(const Adapter& adapter, const StoredTensor& tensor) {
    fail(
        "{} replaces {} whole, through modules_to_save or bias, so it cannot share the model's "
        "weights as --lora-modules needs. {}",
        adapter.tensors().name, text_excerpt(adapter.name_of(tensor)), kMergeInstead);
  }

  AdapterSet& set_;
  std::span<const Adapter> adapters_;
  program::Program& program_;
  const std::vector<Weight> own_weights_;
  std::vector<decltype(Checkpoint::tensors)> unused_;  // Each adapter has an entry.
  std::set<size_t> bound_;                             // These weights can have updates.
  std::map<program::ValueId, WeightId> orders_;
  std::map<std::string, WeightId> ids_;
};

AdapterSet::AdapterSet(std::span<const Adapter> adapters, program::Program& program) {
  Binder(*this, adapters, program).run();
}

program::Program without_factors(program::Program program) {
  std::erase_if(program.weights,
                [](const Weight& weight) { return weight.role == Weight::Role::low_rank; });
  return program;
}

}  // namespace plait::formats::lora
