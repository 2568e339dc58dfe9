#include "formats/weights.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/units.h"
#include "formats/json_file.h"
#include "formats/row_view.h"

namespace plait::formats {
namespace {

using program::kPanelRows;
using program::Weight;

constexpr std::string_view kOutputHead = "lm_head.weight";

// In a transposed tensor a panel is scattered over every stored row, so many are read at once.
int band_rows(const Weight& weight) {
  constexpr int kBandFloats = 2 * kMiB / sizeof(float);
  return kPanelRows * std::clamp(kBandFloats / (kPanelRows * weight.columns), 1, weight.panels());
}

std::vector<std::int64_t> stored_shape(const Weight& weight) {
  const program::Tensor& tensor = weight.tensor;
  if (const int taps = tensor.filter_taps; taps > 0) {
    return {std::max(tensor.total_rows, weight.columns) / taps, 1, taps};
  }
  if (weight.role == Weight::Role::vector) return {std::max(tensor.total_rows, weight.columns)};
  const int rows = std::max(tensor.total_rows, weight.rows);
  if (tensor.transposed) return {weight.columns, rows};
  return {rows, tensor.stored_columns > 0 ? tensor.stored_columns : weight.columns};
}

std::string describe(const std::vector<std::int64_t>& shape) {
  std::string sizes;
  for (const std::int64_t size : shape)
    sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  return fmt::format("[{:.120}]", sizes);
}

bool start_alike(const StoredTensor& one, const StoredTensor& other) {
  if (one.shape() != other.shape()) return false;
  other.check_readable();
  std::vector<float> ours(one.shape().back());
  std::vector<float> theirs(ours.size());
  one.read(0, ours);
  other.read(0, theirs);
  return ours == theirs;
}

// Fills `out` from the weight's row `first` on. Each element of a vector counts as a row.
void read_rows(const StoredTensor& stored, const Weight& weight, int first, std::span<float> out) {
  const program::Tensor& tensor = weight.tensor;
  const bool is_vector = weight.role == Weight::Role::vector;
  const int rows = is_vector ? weight.columns : weight.rows;
  const std::int64_t row_size = is_vector ? 1 : weight.columns;
  const int turn = tensor.interleave_rows > 0 ? tensor.interleave_rows : rows;
  const int period = tensor.total_rows / rows * turn;
  for (int row = first; !out.empty(); row += turn - row % turn) {
    const auto run =
        out.first(std::min<std::int64_t>(std::ssize(out), (turn - row % turn) * row_size));
    stored.read((tensor.first_row + row / turn * period + row % turn) * row_size, run);
    out = out.subspan(run.size());
  }
}

class ConvertingSource final : public program::WeightSource {
 public:
  ConvertingSource(Checkpoint checkpoint, const program::Program& program)
      : checkpoint_(std::move(checkpoint)) {
    const bool tied =
        std::ranges::count(program.weights, Weight::Role::vocabulary, &Weight::role) == 1;
    std::set<const StoredTensor*> accounted;
    for (const Weight& weight : program.weights) {
      // Tied tensors are saved under either name, or both.
      const bool shared = tied && weight.role == Weight::Role::vocabulary;
      const StoredTensor* twin =
          shared ? checkpoint_.find(std::string(kOutputHead)).get() : nullptr;
      const StoredTensor* stored = checkpoint_.find(weight.tensor.name).get();
      if (!stored) stored = twin;
      tensors_[weight.tensor.name] = stored;
      check(as_stored(weight), stored);
      accounted.insert(stored);
      if (twin && start_alike(*stored, *twin)) accounted.insert(twin);
    }
    warn_of_leftovers(accounted);
  }

  void read(const Weight& wanted, int first_panel, std::span<std::byte> out) const override {
    const Weight weight = as_stored(wanted);
    const StoredTensor& stored = *tensors_.at(weight.tensor.name);
    if (!weight.format.is_float() && stored.own_format() == weight.format) {
      return copy_panels(stored, weight, first_panel * kPanelRows, out);
    }
    if (weight.role == Weight::Role::vector) {
      std::vector<float> values(weight.columns);
      read_rows(stored, weight, 0, values);
      for (float& value : values) value += weight.tensor.addend;
      std::memcpy(out.data(), values.data(), values.size() * sizeof(float));
    } else {
      read_panels(stored, weight, first_panel * kPanelRows, out);
    }
  }

 private:
  Weight as_stored(Weight weight) const {
    const StoredTensor* stored = tensors_.at(weight.tensor.name);
    if (stored && stored->is_output_major()) weight.tensor.transposed = false;
    if (!checkpoint_.is_gguf) return weight;
    program::Tensor& tensor = weight.tensor;
    if (tensor.interleave_rows > 0) {
      const int rows = weight.role == Weight::Role::vector ? weight.columns : weight.rows;
      tensor.first_row = tensor.first_row / tensor.interleave_rows * rows;
    }
    tensor.transposed = false;
    tensor.interleave_rows = 0;
    tensor.addend = 0;
    return weight;
  }

  void check(const Weight& weight, const StoredTensor* stored) const {
    const std::string_view cure =
        checkpoint_.is_gguf ? "Download the file or convert the model again."
                            : "Check that config.json and the weights are from one model.";
    if (!stored) fail("{} lacks the tensor {}. {}", checkpoint_.name, weight.tensor.name, cure);
    stored->check_readable();
    if (const auto wanted = stored_shape(weight); stored->shape() != wanted) {
      fail("{}: tensor {} has the shape {}, and the config implies {}. {}", checkpoint_.name,
           weight.tensor.name, describe(stored->shape()), describe(wanted), cure);
    }
    // The quantizer writes no such format, so it is one that the config promised.
    if (weight.format.wide_scales && stored->own_format() != weight.format) {
      fail("{}: tensor {} is not quantized as the config says. {}", checkpoint_.name,
           weight.tensor.name, cure);
    }
  }

  void warn_of_leftovers(const std::set<const StoredTensor*>& accounted) const {
    std::vector<std::string_view> leftovers;
    for (const auto& [name, tensor] : checkpoint_.tensors) {
      // Older files hold masks and RoPE tables, which are not weights.
      const bool derived = name.ends_with(".attn.bias") || name.ends_with(".attention.bias") ||
                           name.ends_with(".masked_bias") || name.ends_with(".inv_freq");
      if (!derived && !accounted.contains(tensor.get())) leftovers.push_back(name);
    }
    if (leftovers.empty()) return;
    log::warning("The config has no use for {} of the tensors in {}, such as {}.", leftovers.size(),
                 checkpoint_.name, text_excerpt(leftovers.front()));
  }

  static void copy_panels(const StoredTensor& stored, const Weight& weight, int first_row,
                          std::span<std::byte> out) {
    const program::Tensor& tensor = weight.tensor;
    const int turn = tensor.interleave_rows > 0 ? tensor.interleave_rows : weight.rows;
    const int period = tensor.total_rows / weight.rows * turn;
    const RowMap stored_row = [&](std::int64_t row) {
      return tensor.first_row + row / turn * period + row % turn;
    };
    for (int row = first_row; !out.empty(); row += kPanelRows) {
      read_mapped_panel(stored, stored_row, row, std::min(kPanelRows, weight.rows - row),
                        out.first(weight.panel_bytes()));
      out = out.subspan(weight.panel_bytes());
    }
  }

  static void read_panels(const StoredTensor& stored, const Weight& weight, int first_row,
                          std::span<std::byte> out) {
    const std::int64_t panel_bytes = weight.panel_bytes();
    const auto wanted_rows = static_cast<int>(std::ssize(out) / panel_bytes * kPanelRows);
    const int rows = std::min(wanted_rows, weight.rows - first_row);
    const std::int64_t start = weight.tensor.first_row + first_row;
    const std::int64_t columns = weight.columns;
    const int band_size = weight.tensor.transposed ? std::min(band_rows(weight), wanted_rows) : 0;
    std::vector<float> band(band_size * columns);  // [column][row]
    std::vector<float> floats(kPanelRows * columns);

    for (int row = 0; row < rows; row += kPanelRows) {
      const int count = std::min(kPanelRows, rows - row);
      const auto panel = std::span(floats).first(count * columns);
      if (!weight.tensor.transposed) {
        read_rows(stored, weight, first_row + row, panel);
      } else {
        const int in_band = row % band_size;
        for (int column = 0; column < columns; ++column) {
          const auto run = std::span(band).subspan(column * std::int64_t{band_size},
                                                   std::min(band_size, rows - row + in_band));
          if (in_band == 0) stored.read(column * stored.shape()[1] + start + row, run);
          for (int at = 0; at < count; ++at) panel[at * columns + column] = run[in_band + at];
        }
      }
      program::quantize_panel(weight.format, panel, weight.columns,
                              out.subspan(row / kPanelRows * panel_bytes, panel_bytes));
    }
  }

  Checkpoint checkpoint_;
  std::map<std::string, const StoredTensor*> tensors_;  // By the program's names.
};

}  // namespace

program::Quantization default_quantization(const program::Program& program) {
  constexpr std::int64_t kLargeModel = 3'000'000'000;
  return program.parameter_count() < kLargeModel ? program::Quantization::q8
                                                 : program::Quantization::q4;
}

void keep_stored_formats(program::Program& program, const Checkpoint& checkpoint) {
  for (Weight& weight : program.weights) {
    const auto stored = checkpoint.find(weight.tensor.name);
    const auto format = stored ? stored->own_format() : std::nullopt;
    const bool is_multiplied =
        weight.role == Weight::Role::projection || weight.role == Weight::Role::vocabulary;
    if (format && is_multiplied && (format->is_float() || !weight.tensor.stays_float)) {
      weight.format = *format;
    }
  }
}

std::unique_ptr<program::WeightSource> make_weight_source(Checkpoint checkpoint,
                                                          const program::Program& program) {
  return std::make_unique<ConvertingSource>(std::move(checkpoint), program);
}

std::vector<std::string> vocabulary_tables(const program::Program& program) {
  std::vector<std::string> names;
  for (const Weight& weight : program.weights) {
    if (weight.role == Weight::Role::vocabulary) names.push_back(weight.tensor.name);
  }
  return names;
}

std::int64_t weight_source_scratch_bytes(const program::Program& program) {
  std::int64_t most = 0;
  for (const Weight& weight : program.weights) {
    const std::int64_t rows = kPanelRows + (weight.tensor.transposed ? band_rows(weight) : 0);
    most = std::max(most, rows * weight.columns * std::int64_t{sizeof(float)});
  }
  return most;
}

}  // namespace plait::formats
