#include "formats/weights.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/units.h"
#include "formats/raw_tensor.h"
#include "formats/row_view.h"

namespace plait::formats {
namespace {

using program::kPanelRows;
using program::Weight;

// In a transposed tensor a panel is scattered over every stored row, so many are read at once.
int chunk_rows(const Weight& weight) {
  constexpr int kChunkFloats = 2 * kMiB / sizeof(float);
  return kPanelRows * std::clamp(kChunkFloats / (kPanelRows * weight.columns), 1, weight.panels());
}

std::vector<std::int64_t> stored_shape(const Weight& weight) {
  const program::Tensor& tensor = weight.tensor;
  if (const int taps = tensor.filter_taps; taps > 0) {
    return {std::max(tensor.total_rows, weight.columns) / taps, 1, taps};
  }
  if (tensor.table_rows > 0) return {tensor.table_rows, weight.columns / tensor.table_rows};
  if (weight.role == Weight::Role::vector) return {std::max(tensor.total_rows, weight.columns)};
  if (tensor.is_absorbed) return {std::max(tensor.total_rows, weight.columns), weight.rows};
  const int rows = std::max(tensor.total_rows, weight.rows);
  if (tensor.transposed) return {weight.columns, rows};
  return {rows, tensor.stored_columns > 0 ? tensor.stored_columns : weight.columns};
}

// Checkpoints keep vectors in the shapes that broadcast in their own code, such as [1, 1, width].
bool has_shape(const StoredTensor& stored, const std::vector<std::int64_t>& shape) {
  return shape.size() == 1 ? element_count(stored.shape()) == shape[0] : stored.shape() == shape;
}

// Transposed projections may also be stacked whole, as [projection, inputs, outputs].
bool is_stack_of_transposes(const StoredTensor& stored, const Weight& weight) {
  const std::vector<std::int64_t> stack = {weight.tensor.total_rows / weight.rows, weight.columns,
                                           weight.rows};
  return weight.tensor.transposed && stored.shape() == stack;
}

std::string describe(const std::vector<std::int64_t>& shape) {
  std::string sizes;
  for (const std::int64_t size : shape)
    sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  return fmt::format("[{:.120}]", sizes);
}

class ConvertingSource final : public program::WeightSource {
 public:
  ConvertingSource(Checkpoint checkpoint, const program::Program& program)
      : checkpoint_(std::move(checkpoint)) {
    for (const Weight& weight : program.weights) {
      if (!weight.tensor.constant.empty()) continue;
      const StoredTensor* stored = find_tensor(checkpoint_, program, weight);
      tensors_[weight.tensor.name] = stored;
      check(as_stored(weight), stored);
    }
    refuse_unused_tensors(checkpoint_, program);
  }

  void read(const Weight& wanted, int first_panel, std::span<std::byte> out) const override {
    if (const std::vector<float>& values = wanted.tensor.constant; !values.empty()) {
      std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
      return;
    }
    const Weight weight = as_stored(wanted);
    const StoredTensor& stored = *tensors_.at(weight.tensor.name);
    if (weight.tensor.is_absorbed) return read_absorbed(stored, weight, first_panel, out);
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
  // Adapts the weight's description to the layouts that GGUF and packed formats store.
  Weight as_stored(Weight weight) const {
    const StoredTensor* stored = tensors_.at(weight.tensor.name);
    if (stored && stored->is_output_major()) weight.tensor.transposed = false;
    if (stored && stored->is_input_major()) weight.tensor.transposed = true;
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
    if (const auto wanted = stored_shape(weight);
        !has_shape(*stored, wanted) && !is_stack_of_transposes(*stored, weight)) {
      fail("{}: tensor {} has the shape {}, and the config implies {}. {}", checkpoint_.name,
           weight.tensor.name, describe(stored->shape()), describe(wanted), cure);
    }
    // plait's quantizer never writes wide scales, so the config promised this format.
    if (weight.format.wide_scales && stored->own_format() != weight.format) {
      fail("{}: tensor {} is not quantized as the config says. {}", checkpoint_.name,
           weight.tensor.name, cure);
    }
  }

  static void copy_panels(const StoredTensor& stored, const Weight& weight, int first_row,
                          std::span<std::byte> out) {
    const program::Tensor& tensor = weight.tensor;
    const int turn = tensor.interleave_rows > 0 ? tensor.interleave_rows : weight.rows;
    const int period = tensor.total_rows / (weight.rows / turn);
    const RowMap stored_row = [&](std::int64_t row) {
      return tensor.first_row + row / turn * period + row % turn;
    };
    for (int row = first_row; !out.empty(); row += kPanelRows) {
      read_mapped_panel(stored, stored_row, row, std::min(kPanelRows, weight.rows - row),
                        out.first(weight.panel_bytes()));
      out = out.subspan(weight.panel_bytes());
    }
  }

  static void read_absorbed(const StoredTensor& stored, const Weight& weight, int first_panel,
                            std::span<std::byte> out) {
    const std::int64_t rows = weight.rows;
    const std::int64_t columns = weight.columns;
    std::vector<float> whole(columns * rows);  // It is laid out as [column][row].
    stored.read(weight.tensor.first_row * rows, whole);
    std::vector<float> panel;
    for (int first = first_panel * kPanelRows; !out.empty(); first += kPanelRows) {
      panel.resize(std::min(kPanelRows, weight.rows - first) * columns);
      for (std::int64_t at = 0; at < std::ssize(panel); ++at) {
        panel[at] = whole[at % columns * rows + first + at / columns];
      }
      program::quantize_panel(weight.format, panel, weight.columns,
                              out.first(weight.panel_bytes()));
      out = out.subspan(weight.panel_bytes());
    }
  }

  static void read_panels(const StoredTensor& stored, const Weight& weight, int first_row,
                          std::span<std::byte> out) {
    const std::int64_t panel_bytes = weight.panel_bytes();
    const auto wanted_rows = static_cast<int>(std::ssize(out) / panel_bytes * kPanelRows);
    const int rows = std::min(wanted_rows, weight.rows - first_row);
    const std::int64_t columns = weight.columns;
    const std::int64_t start =
        weight.tensor.first_row * (is_stack_of_transposes(stored, weight) ? columns : 1) +
        first_row;
    const int chunk_size = weight.tensor.transposed ? std::min(chunk_rows(weight), wanted_rows) : 0;
    std::vector<float> chunk(chunk_size * columns);  // It is laid out as [column][row].
    std::vector<float> floats(kPanelRows * columns);

    for (int row = 0; row < rows; row += kPanelRows) {
      const int count = std::min(kPanelRows, rows - row);
      const auto panel = std::span(floats).first(count * columns);
      if (!weight.tensor.transposed) {
        read_rows(stored, weight, first_row + row, panel);
      } else {
        const int in_chunk = row % chunk_size;
        for (int column = 0; column < columns; ++column) {
          const auto run = std::span(chunk).subspan(column * std::int64_t{chunk_size},
                                                    std::min(chunk_size, rows - row + in_chunk));
          if (in_chunk == 0) stored.read(column * stored.shape().back() + start + row, run);
          for (int at = 0; at < count; ++at) panel[at * columns + column] = run[in_chunk + at];
        }
      }
      program::quantize_panel(weight.format, panel, weight.columns,
                              out.subspan(row / kPanelRows * panel_bytes, panel_bytes));
    }
  }

  Checkpoint checkpoint_;
  std::map<std::string, const StoredTensor*> tensors_;  // The keys are the program's names.
};

}  // namespace

void read_rows(const StoredTensor& stored, const Weight& weight, int first, std::span<float> out) {
  const program::Tensor& tensor = weight.tensor;
  const bool is_vector = weight.role == Weight::Role::vector;
  const int rows = is_vector ? weight.columns : weight.rows;
  const std::int64_t row_size = is_vector ? 1 : weight.columns;
  const int turn = tensor.interleave_rows > 0 ? tensor.interleave_rows : rows;
  const int period = tensor.total_rows / (rows / turn);
  for (int row = first; !out.empty(); row += turn - row % turn) {
    const auto run =
        out.first(std::min<std::int64_t>(std::ssize(out), (turn - row % turn) * row_size));
    stored.read((tensor.first_row + row / turn * period + row % turn) * row_size, run);
    out = out.subspan(run.size());
  }
}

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
      // Blocks of quants run along rows, and so do not survive a transposition.
      weight.format = weight.tensor.is_absorbed && !format->is_float() ? program::kQ8 : *format;
    }
  }
}

std::unique_ptr<program::WeightSource> make_weight_source(Checkpoint checkpoint,
                                                          const program::Program& program) {
  return std::make_unique<ConvertingSource>(std::move(checkpoint), program);
}

std::int64_t weight_source_scratch_bytes(const program::Program& program) {
  std::int64_t max_bytes = 0;
  for (const Weight& weight : program.weights) {
    const std::int64_t rows = kPanelRows + (weight.tensor.transposed ? chunk_rows(weight) : 0) +
                              (weight.tensor.is_absorbed ? weight.rows : 0);
    max_bytes = std::max(max_bytes, rows * weight.columns * std::int64_t{sizeof(float)});
  }
  return max_bytes;
}

}  // namespace plait::formats
