#include "formats/packed/model.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/json_file.h"
#include "formats/packed/float_parts.h"
#include "formats/packed/matrix.h"
#include "formats/raw_tensor.h"
#include "program/column_order.h"
#include "program/format_choice.h"

namespace plait::formats::packed {
namespace {

using program::Weight;

// What follows a module's name in the names of its parts.
struct PartNames {
  std::string_view quants;
  std::string_view scales;
  std::string_view zeros;
  std::string_view group_of_column;
};

constexpr PartNames kGptqParts{".qweight", ".scales", ".qzeros", ".g_idx"};
constexpr PartNames kCompressedParts{".weight_packed", ".weight_scale", ".weight_zero_point",
                                     ".weight_g_idx"};
constexpr std::string_view kConvertCure =
    "Give --quantization q8 or q4, which decodes the weights and rounds them again.";

program::ColumnOrder order_of(const std::string& tensor, int columns, const Packing& packing) {
  const std::string stem = packing.scattered ? tensor : fmt::format("groups.{}", columns);
  return {{stem + ".order"}, {stem + ".places"}, packing.held_columns(columns)};
}

// A ColumnOrder's `places`, or with `inverse` its `order`. It is worked out when it is read.
class Indexes final : public StoredTensor {
 public:
  Indexes(std::function<std::vector<int>()> places, bool inverse, int count)
      : places_(std::move(places)), inverse_(inverse), shape_{count} {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override {}

  std::vector<std::int64_t> read_integers() const override {
    const std::vector<int> places = places_();
    if (!inverse_) return {places.begin(), places.end()};
    std::vector<std::int64_t> order(shape_[0], -1);
    for (int column = 0; column < std::ssize(places); ++column) order.at(places[column]) = column;
    return order;
  }

  void read(std::int64_t first_element, std::span<float> out) const override {
    const std::vector<std::int64_t> all = read_integers();
    for (float& index : out) index = static_cast<float>(all[first_element++]);
  }

 private:
  std::function<std::vector<int>()> places_;
  bool inverse_;
  std::vector<std::int64_t> shape_;
};

}  // namespace

Checkpoint join_parts(Checkpoint checkpoint, const ModelFiles& files) {
  std::vector<std::pair<std::string, const PartNames*>> modules;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    for (const PartNames* names : {&kGptqParts, &kCompressedParts}) {
      // NVFP4 has bytes under the same name.
      if (!name.ends_with(names->quants) || raw_type(*tensor) == "U8") continue;
      modules.emplace_back(name.substr(0, name.size() - names->quants.size()), names);
    }
    if (name.ends_with(".act.scales")) {
      fail(
          "{} scales its activations with {}, which plait does not support. Name the original "
          "model.",
          checkpoint.name, text_excerpt(name));
    }
  }
  if (modules.empty()) return join_float_parts(std::move(checkpoint), files);
  const std::optional<Scheme> scheme = find_scheme(read_model_config(files));
  if (!scheme || !scheme->packing) {
    fail(
        "{} has packed weights, but config.json has no quantization_config. Copy the settings of "
        "quantize_config.json to that key, and add a quant_method of awq or gptq.",
        checkpoint.name);
  }

  const auto chunks = std::make_shared<RowChunks>();
  for (const auto& each : modules) {
    const std::string& module = each.first;
    const PartNames& names = *each.second;
    const auto take = [&](std::string_view part, bool required) {
      const std::string name = module + std::string(part);
      auto entry = checkpoint.tensors.extract(name);
      if (!entry && required) fail("{} lacks the tensor {}.", checkpoint.name, text_excerpt(name));
      return entry ? entry.mapped() : nullptr;
    };
    const Packing& packing = *scheme->packing;
    Parts parts{take(names.quants, true), take(names.scales, true),
                take(names.zeros, !packing.zero), take(names.group_of_column, packing.scattered)};
    if (&names == &kCompressedParts) {
      take(".weight_shape", false);
      if (packing.zero) parts.zeros = nullptr;  // Older files keep them, unpacked.
    }
    checkpoint.tensors[module + ".weight"] =
        std::make_shared<Matrix>(fmt::format("{}: {}", checkpoint.name, text_excerpt(module)),
                                 packing, std::move(parts), 0, chunks);
  }
  return checkpoint;
}

void keep_formats(program::Program& recorded, const Scheme& scheme) {
  program::choose_formats(recorded, scheme.floats);
  std::map<program::WeightId, program::ColumnOrder> orders;
  for (size_t id = 0; id < recorded.weights.size(); ++id) {
    Weight& weight = recorded.weights[id];
    if (weight.tensor.stays_float || weight.tensor.is_absorbed) continue;
    if (const auto format = scheme.other_format ? scheme.other_format(weight) : std::nullopt) {
      weight.format = *format;
      continue;
    }
    if (!scheme.packing || !scheme.packs(weight)) continue;
    const Packing& packing = *scheme.packing;
    weight.format = packing.format(weight.columns);
    if (!packing.reorders(weight.columns)) continue;
    orders.emplace(static_cast<program::WeightId>(id),
                   order_of(weight.tensor.name, weight.columns, packing));
  }
  if (orders.empty()) return;
  const Packing& packing = scheme.packing.value();
  const std::vector<program::WeightId> left = program::reorder_columns(recorded, orders);
  if (left.empty()) return;
  fail("Experts such as {} cannot run as {} stores them, in {}. {}", recorded[left[0]].tensor.name,
       scheme.name, packing.scattered ? "act order" : fmt::format("groups of {}", packing.group),
       kConvertCure);
}

Checkpoint with_column_orders(Checkpoint checkpoint, const program::Program& program,
                              const Scheme& scheme) {
  decltype(checkpoint.tensors) orders;
  for (const Weight& weight : program.weights) {
    const program::Tensor& tensor = weight.tensor;
    const bool is_kept = !weight.format.is_float() && weight.format != program::kQ8;
    const auto stored = is_kept ? checkpoint.find(tensor.name) : nullptr;
    const int columns = tensor.stored_columns > 0 ? tensor.stored_columns : weight.columns;
    // The weight reader reports a missing tensor or a wrong shape.
    if (!stored || (stored->own_format() && stored->shape().back() != columns)) continue;
    if (stored->own_format() != weight.format) {
      fail("{}: tensor {} is not packed as the config's {} settings say. {}", checkpoint.name,
           tensor.name, scheme.name, kConvertCure);
    }
    if (tensor.stored_columns == 0) continue;
    const auto places = [matrix = std::dynamic_pointer_cast<const Matrix>(stored),
                         packing = scheme.packing.value(), columns] {
      return matrix ? matrix->places() : regular_places(packing, columns);
    };
    const program::ColumnOrder names = order_of(tensor.name, columns, *scheme.packing);
    orders[names.order.name] = std::make_shared<Indexes>(places, true, names.columns);
    orders[names.places.name] = std::make_shared<Indexes>(places, false, columns);
  }
  for (const Weight& weight : program.weights) {
    checkpoint.tensors.insert(orders.extract(weight.tensor.name));
  }
  return checkpoint;
}

}  // namespace plait::formats::packed
