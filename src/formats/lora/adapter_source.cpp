// The part of an AdapterSet that reads tensors.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "formats/lora/adapter_set.h"
#include "formats/weights.h"
#include "program/low_rank.h"
#include "program/panel.h"

namespace plait::formats::lora {

using program::kPanelRows;

class AdapterSet::Source final : public program::WeightSource {
 public:
  Source(const AdapterSet& set, std::shared_ptr<const WeightSource> model)
      : set_(set), model_(std::move(model)) {}

  void read(const program::Weight& weight, int first_panel,
            std::span<std::byte> out) const override {
    if (!is_factor(weight)) return model_->read(weight, first_panel, out);
    const Factor& factor = set_.factors_.at(weight.tensor.name);
    // Each read of an A is a short run of every rank's row, so several panels are read at once.
    constexpr int kChunkFloats = 32 << 10;
    const int chunk_rows = round_up(kChunkFloats / weight.columns, kPanelRows);
    const auto panels = static_cast<int>(std::ssize(out) / weight.panel_bytes());
    const int end = std::min(weight.rows, (first_panel + panels) * kPanelRows);
    std::byte* panel = out.data();
    for (int row = first_panel * kPanelRows; row < end; row += chunk_rows) {
      std::vector<float> values(std::min(chunk_rows, end - row) * weight.columns);
      read_factor_rows(factor, weight.shard_first + row, weight.columns, values);
      for (std::span<const float> rest = values; !rest.empty(); panel += weight.panel_bytes()) {
        const auto rows = rest.first(std::min<size_t>(rest.size(), kPanelRows * weight.columns));
        program::write_low_rank_panel(weight, rows, panel);
        rest = rest.subspan(rows.size());
      }
    }
  }

  program::MappedWeight in_place(const program::Weight& weight) const override {
    return is_factor(weight) ? program::MappedWeight() : model_->in_place(weight);
  }

 private:
  static bool is_factor(const program::Weight& weight) {
    return weight.role == program::Weight::Role::low_rank;
  }

  void read_factor_rows(const Factor& factor, int first, int rank, std::span<float> out) const {
    if (factor.rows_of_b) {
      read_rows(*factor.stored, *factor.rows_of_b, first, out);
    } else {
      read_columns_of_a(factor, first, rank, out);
    }
    for (float& value : out) {
      value *= factor.scale;
      if (std::isfinite(value)) continue;
      fail("{} has a value that is NaN or infinite. Its training may have diverged.", factor.place);
    }
  }

  void read_columns_of_a(const Factor& factor, int first, int rank, std::span<float> out) const {
    const std::int64_t inputs = factor.stored->shape()[1];
    const std::int64_t count = std::ssize(out) / rank;
    std::vector<float> order;
    if (factor.input_order) {
      order.resize(factor.input_order->bytes() / sizeof(float));
      model_->read(*factor.input_order, 0, std::as_writable_bytes(std::span(order)));
    }
    std::vector<float> run(order.empty() ? count : inputs);
    for (int column = 0; column < rank; ++column) {
      factor.stored->read(column * inputs + (order.empty() ? first : 0), run);
      for (std::int64_t row = 0; row < count; ++row) {
        const auto at = order.empty() ? row : static_cast<std::int64_t>(order[first + row]);
        out[row * rank + column] = at >= 0 && at < std::ssize(run) ? run[at] : 0;
      }
    }
  }

  const AdapterSet& set_;
  std::shared_ptr<const WeightSource> model_;
};

// The model's table may be quantized, so each row may differ by about three times what rounding to
// its format does. A row that was initialized anew, as for an added token, differs by far more.
void AdapterSet::check_copies(const Table& table, const program::WeightSource& model) {
  const program::Weight& weight = table.weight;
  const double tolerance = 0.01 + std::min(std::ldexp(5.0, -weight.format.bits), 0.9);
  std::vector<std::byte> panel(weight.panel_bytes());
  std::vector<float> own(round_up(weight.columns, program::kBlockColumns));
  std::vector<float> saved(weight.columns);
  for (int row = 0; row < weight.rows; ++row) {
    if (row % kPanelRows == 0) {
      std::ranges::fill(panel, std::byte{});
      model.read(weight, row / kPanelRows, panel);
    }
    program::read_row(weight.format, panel.data(), row % kPanelRows, own);
    for (const SavedTable& copy : table.copies) {
      copy.stored->read(std::int64_t{row} * weight.columns, saved);
      double errors = 0;
      double squares = 1e-6 * weight.columns;  // Rows of unused tokens are nearly zero.
      for (int at = 0; at < weight.columns; ++at) {
        errors += double{saved[at] - own[at]} * (saved[at] - own[at]);
        squares += double{saved[at]} * saved[at];
      }
      if (errors <= tolerance * tolerance * squares) continue;
      fail(
          "{} differs from the model's, as in the row of token {}, so the adapter cannot share the "
          "model's weights. Check that it was trained on this model, or merge it with --lora.",
          copy.place, row);
    }
  }
}

std::shared_ptr<const program::WeightSource> AdapterSet::beside(
    std::shared_ptr<const program::WeightSource> model) const {
  for (const auto& [id, table] : tables_) check_copies(table, *model);
  return std::make_shared<Source>(*this, std::move(model));
}

}  // namespace plait::formats::lora
