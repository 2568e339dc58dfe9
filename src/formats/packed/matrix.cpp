#include "formats/packed/matrix.h"

#include <cstring>
#include <utility>

#include "base/error.h"
#include "program/panel.h"

namespace plait::formats::packed {
namespace {

using Layout = Packing::Layout;
using program::kBlockColumns;
using program::kPanelRows;
using Shape = std::vector<std::int64_t>;

constexpr int kWordOutputs = 8;
constexpr std::int64_t kMaxColumns = 1 << 18;
constexpr int kMiddleQuant = 8;

void read_run(const StoredTensor& tensor, std::int64_t first, std::span<float> out) {
  tensor.read(first, out);
}

void read_run(const StoredTensor& tensor, std::int64_t first, std::span<std::uint32_t> out) {
  tensor.read_raw("I32", first * 4, std::as_writable_bytes(out));
}

// Reads the tensor's rows from `first` to `end` or, if `transposed`, its columns.
template <class T>
void read_lines(const StoredTensor& tensor, bool transposed, std::int64_t first, std::int64_t end,
                std::vector<T>& out) {
  const Shape& shape = tensor.shape();
  const std::int64_t length = shape[transposed ? 0 : 1];
  if (const size_t size = (end - first) * length; size != out.size()) {
    out = std::vector<T>();  // Growing in place could double it.
    out.resize(size);
  }
  if (!transposed) return read_run(tensor, first * length, out);
  std::vector<T> run(end - first);
  for (std::int64_t at = 0; at < length; ++at) {
    read_run(tensor, at * shape[1] + first, run);
    for (std::int64_t line = 0; line < end - first; ++line) out[line * length + at] = run[line];
  }
}

template <int bits>
void split_words(std::span<const std::uint32_t> words, std::uint8_t* quants) {
  for (std::uint32_t word : words) {
    for (int at = 0; at < 32 / bits; ++at, word >>= bits) *quants++ = word & ((1U << bits) - 1);
  }
}

}  // namespace

std::vector<int> regular_places(const Packing& packing, int columns) {
  const int group = packing.group_size(columns);
  const int super_block = packing.format(columns).super_block;
  std::vector<int> places(columns);
  for (int at = 0; at < columns; ++at) places[at] = at / group * super_block + at % group;
  return places;
}

// One row, with its columns in the order that a panel has them in.
struct Matrix::Row {
  std::vector<std::uint8_t> quants;
  std::vector<std::uint8_t> stored_quants;
  std::vector<int> zeros;
  std::span<const float> scales;
};

Matrix::Matrix(std::string name, const Packing& packing, Parts parts, int columns,
               std::shared_ptr<RowChunks> chunks)
    : name_(std::move(name)),
      packing_(packing),
      parts_(std::move(parts)),
      chunks_(std::move(chunks)),
      columns_(columns) {
  const Shape& quants = parts_.quants->shape();
  if (quants.size() != 2 || std::ranges::min(quants) == 0 ||
      quants[packing.layout == Layout::rows ? 1 : 0] > kMaxColumns) {
    fail("{} has quants of a shape that no matrix has. Download it again.", name_);
  }
  const bool shuffled = packing.layout == Layout::shuffled;
  const auto words = static_cast<int>(quants[packing.layout == Layout::rows ? 1 : 0]);
  if (columns == 0) columns_ = words * (shuffled ? 1 : packing.quants_per_word());
  shape_ = {quants[packing.layout == Layout::rows ? 0 : 1] * (shuffled ? kWordOutputs : 1),
            columns_};
  groups_ = packing.groups(columns_);
  format_ = packing.format(columns_);
  check_shapes();
}

void Matrix::check_shapes() const {
  const std::int64_t rows = shape_[0];
  const bool by_rows = packing_.layout == Layout::rows;
  const auto check = [&](bool holds, std::string_view part) {
    if (holds) return;
    fail(
        "{} has {} that do not fit {} rows of {} {}-bit weights in {} groups. Check that the "
        "config and the weights are from one model.",
        name_, part, rows, columns_, packing_.bits, groups_);
  };
  if (packing_.layout != Layout::shuffled) {
    const std::int64_t room = parts_.quants->shape()[by_rows ? 1 : 0] * packing_.quants_per_word();
    check(room == columns_ || room == std::int64_t{groups_} * packing_.group, "quants");
    check(room >= columns_, "quants");
  }
  check(parts_.scales->shape() == (by_rows ? Shape{rows, groups_} : Shape{groups_, rows}),
        "scales");
  const std::int64_t words = ceil_div(rows, kWordOutputs);
  const Shape zeros = by_rows ? Shape{words, groups_} : Shape{groups_, words};
  check(parts_.zeros ? parts_.zeros->shape() == zeros : packing_.zero.has_value(), "zeros");
  check(!parts_.group_of_column || parts_.group_of_column->shape() == Shape{columns_}, "g_idx");
}

std::vector<int> Matrix::places() const {
  std::vector<int> places = regular_places(packing_, columns_);
  if (!parts_.group_of_column) return places;
  const std::vector<std::int64_t> groups = parts_.group_of_column->read_integers();
  const int size = packing_.group_size(columns_);
  std::vector<int> filled(groups_);
  for (int column = 0; column < columns_; ++column) {
    const std::int64_t group = groups[column];
    if (group < 0 || group >= groups_ ||
        filled[group] == std::min<std::int64_t>(size, columns_ - group * size)) {
      fail("{} has a g_idx that does not make groups of {}. Download it again.", name_, size);
    }
    if (!packing_.scattered && group != column / size) {
      fail(
          "{} has its groups in act order, which quantization_config does not say. Set desc_act to "
          "true and static_groups to false there.",
          name_);
    }
    places[column] = static_cast<int>(group) * format_.super_block + filled[group]++;
  }
  return places;
}

void Matrix::load(std::int64_t row, RowChunk& chunk) const {
  if (chunk.matrix == this && row >= chunk.first_row && row < chunk.end_row) return;
  if (std::exchange(chunk.matrix, nullptr) != this) chunk.places = places();
  const bool transposed = packing_.layout != Layout::rows;
  const std::int64_t panel_bytes = kPanelRows * (columns_ / 2 + groups_ * std::int64_t{5});
  const std::int64_t rows =
      kPanelRows * (transposed ? std::max<std::int64_t>(kReaderBytes / 2 / panel_bytes, 1) : 1);
  const std::int64_t first = chunk.first_row = row - row % rows;
  const std::int64_t end = chunk.end_row = std::min(first + rows, shape_[0]);

  const int outputs = packing_.layout == Layout::shuffled ? kWordOutputs : 1;
  read_lines(*parts_.quants, transposed, first / outputs, end / outputs, chunk.quants);
  read_lines(*parts_.scales, transposed, first, end, chunk.scales);
  if (parts_.zeros) {
    read_lines(*parts_.zeros, transposed, first / kWordOutputs, ceil_div(end, kWordOutputs),
               chunk.zeros);
  }
  chunk.matrix = this;
}

void Matrix::unpack(std::int64_t row, RowChunk& chunk, Row& out) const {
  load(row, chunk);
  const std::int64_t line = row - chunk.first_row;
  const bool shuffled = packing_.layout == Layout::shuffled;
  const auto in_word = static_cast<int>(line % kWordOutputs);
  const int shift = 4 * (shuffled ? in_word % 2 * 4 + in_word / 2 : in_word);

  out.scales = std::span(chunk.scales).subspan(line * groups_, groups_);
  out.zeros.assign(groups_, packing_.zero.value_or(0));
  for (int group = 0; parts_.zeros && group < groups_; ++group) {
    const std::uint32_t word = chunk.zeros[line / kWordOutputs * groups_ + group];
    const std::uint32_t stored = word >> shift & 15;
    if (!packing_.zero && packing_.zeros_borrow) {
      out.zeros[group] = static_cast<int>((word + 0x11111111U) >> shift & 15);
    } else if (!packing_.zero) {
      out.zeros[group] = (static_cast<int>(stored) + packing_.zero_addend) % 16;
    } else if (stored != kMiddleQuant && stored != kMiddleQuant - 1) {
      // Both pass, because files of GPTQ's two versions are often labelled as the other.
      fail("{} is not symmetric, as quantization_config says. Set sym to false there.", name_);
    }
  }

  const std::int64_t words = parts_.quants->shape()[packing_.layout == Layout::rows ? 1 : 0];
  const auto from =
      std::span(chunk.quants).subspan(line / (shuffled ? kWordOutputs : 1) * words, words);
  const size_t held = size_t{1} * groups_ * format_.super_block;
  const bool reorders = packing_.reorders(columns_);
  std::vector<std::uint8_t>& quants = reorders ? out.stored_quants : out.quants;
  quants.resize(std::max<size_t>(held, words * (shuffled ? 1 : packing_.quants_per_word())));
  if (shuffled) {
    std::ranges::transform(from, quants.begin(),
                           [=](std::uint32_t word) { return word >> shift & 15; });
  } else if (packing_.bits == 3) {
    split_words<3>(from, quants.data());
  } else {
    split_words<4>(from, quants.data());
  }
  if (!reorders) return;
  out.quants.resize(held);
  std::uint8_t* to = out.quants.data();
  const std::uint8_t* next = quants.data();
  for (const int place : chunk.places) to[place] = *next++;
}

void Matrix::read(std::int64_t first_element, std::span<float> out) const {
  PLAIT_CHECK(first_element % columns_ == 0 && out.size() % columns_ == 0);
  RowChunk& chunk = chunks_->mine();
  Row row;
  std::vector<float> held(size_t{1} * groups_ * format_.super_block);
  for (std::int64_t done = 0; done < std::ssize(out); done += columns_) {
    unpack((first_element + done) / columns_, chunk, row);
    for (int group = 0, at = 0; group < groups_; ++group) {
      const int zero = row.zeros[group];
      const float scale = row.scales[group];
      for (const int end = at + format_.super_block; at < end; ++at) {
        held[at] = static_cast<float>(row.quants[at] - zero) * scale;
      }
    }
    for (int column = 0; column < columns_; ++column)
      out[done + column] = held[chunk.places[column]];
  }
}

std::vector<std::int64_t> Matrix::read_integers() const {
  fail("{} holds weights where integers are needed.", name_);
}

void Matrix::read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const {
  // Panels without offsets have their zero at 8. MLC's 7 would push quant 15 out of range, so its
  // quants are mirrored and its scales negated.
  const bool mirrored = packing_.zero && *packing_.zero < kMiddleQuant;
  const int mirror = kMiddleQuant + packing_.zero.value_or(0);
  const int blocks = ceil_div(packing_.held_columns(columns_), kBlockColumns);
  RowChunk& chunk = chunks_->mine();
  Row row;
  for (int at = 0; at < rows; ++at) {
    unpack(first_row + at, chunk, row);
    for (int block = 0; block < blocks; ++block) {
      program::BlockQuants quants;
      std::memcpy(quants.data(), &row.quants[size_t{1} * block * kBlockColumns], quants.size());
      if (mirrored) {
        for (std::uint8_t& quant : quants) quant = static_cast<std::uint8_t>(mirror - quant);
      }
      program::write_quants(format_, panel.data(), at, block, quants);
    }
    for (int group = 0; group < groups_; ++group) {
      const float scale = row.scales[group];
      program::write_super_block_scale(format_, panel.data(), at, group, mirrored ? -scale : scale,
                                       static_cast<float>(-row.zeros[group]) * scale);
    }
  }
}

}  // namespace plait::formats::packed
