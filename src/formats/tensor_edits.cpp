#include "formats/tensor_edits.h"

#include <algorithm>

#include "base/error.h"
#include "formats/experts.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"
#include "formats/unread_keys.h"

namespace plait::formats {
namespace {

constexpr std::string_view kMismatchCure = "Download the model or convert it again.";

std::string_view parameter_suffix(std::string_view name) {
  return name.ends_with(".weight") ? ".weight" : name.ends_with(".bias") ? ".bias" : "";
}

}  // namespace

LayerName::LayerName(std::string name) : pattern(std::move(name)) {
  constexpr size_t kMaxDigits = 6;
  for (size_t dot = pattern.find('.'); dot != pattern.npos; dot = pattern.find('.', dot + 1)) {
    const size_t end = pattern.find_first_not_of("0123456789", dot + 1);
    const size_t digits = end - dot - 1;
    if (end == pattern.npos || pattern[end] != '.' || digits == 0 || digits > kMaxDigits) continue;
    layer = std::stoi(pattern.substr(dot + 1, digits));
    pattern.replace(dot + 1, digits, "#");
    return;
  }
}

std::string LayerName::fill(std::string_view other) const {
  std::string name(other);
  const size_t mark = name.find('#');
  return mark == name.npos ? name : name.replace(mark, 1, std::to_string(layer));
}

void TensorEdits::reorder_rows(std::string_view pattern, std::int64_t rows,
                               const RowMap& stored_row) {
  for (const std::string& name : matching(pattern)) {
    check_rows(name, rows);
    add(name, view_rows(take(name), rows, stored_row));
  }
}

void TensorEdits::split(std::string_view pattern, const std::vector<Part>& parts) {
  std::int64_t rows = 0;
  for (const Part& part : parts) rows += part.rows;
  for (const std::string& name : matching(pattern)) {
    check_rows(name, rows);
    const TensorPointer whole = take(name);
    std::int64_t first = 0;
    for (const Part& part : parts) {
      add(LayerName(name).fill(part.module).append(parameter_suffix(name)),
          view_rows(whole, part.rows, [first](std::int64_t row) { return first + row; }));
      first += part.rows;
    }
    check_tensor_count(checkpoint_);
  }
}

void TensorEdits::reshape(std::string_view pattern, const std::vector<std::int64_t>& shape) {
  std::int64_t stated = 1;
  for (const std::int64_t size : shape) stated *= std::max<std::int64_t>(size, 1);
  for (const std::string& name : matching(pattern)) {
    const std::int64_t elements = element_count(at(name)->shape()).value_or(0);
    std::vector<std::int64_t> whole = shape;
    std::ranges::replace(whole, -1, elements / stated);
    if (element_count(whole) != elements) {
      fail("{}: tensor {} has {} elements, which the model's settings do not imply. {}",
           checkpoint_.name, text_excerpt(name), elements, kMismatchCure);
    }
    add(name, view_as(take(name), std::move(whole)));
  }
}

void TensorEdits::change_values(std::string_view pattern,
                                const std::function<float(float)>& change) {
  for (const std::string& name : matching(pattern)) add(name, view_values(take(name), change));
}

void TensorEdits::drop(std::string_view pattern) {
  for (const std::string& name : matching(pattern)) take(name);
}

std::vector<std::string> TensorEdits::matching(std::string_view pattern) const {
  const std::string_view start = pattern.substr(0, pattern.find_first_of("#*"));
  const bool has_layer = pattern.find('#') != pattern.npos;
  std::vector<std::string> names;
  for (auto each = checkpoint_.tensors.lower_bound(start);
       each != checkpoint_.tensors.end() && each->first.starts_with(start); ++each) {
    const std::string name = has_layer ? LayerName(each->first).pattern : each->first;
    const std::string module = name.substr(0, name.size() - parameter_suffix(name).size());
    if (matches_wildcard(pattern, name) || matches_wildcard(pattern, module)) {
      names.push_back(each->first);
    }
  }
  return names;
}

std::int64_t TensorEdits::rows_of(const std::string& name) const {
  const std::vector<std::int64_t>& shape = at(name)->shape();
  if (shape.size() == 1 || shape.size() == 2) return shape[0];
  fail("{}: tensor {} is neither a vector nor a matrix. {}", checkpoint_.name, text_excerpt(name),
       kMismatchCure);
}

TensorPointer TensorEdits::take(const std::string& name) {
  TensorPointer tensor = at(name);
  checkpoint_.tensors.erase(name);
  return tensor;
}

void TensorEdits::add(const std::string& name, TensorPointer tensor) {
  if (checkpoint_.tensors.emplace(name, std::move(tensor)).second) return;
  fail("{} has the tensor {} in two forms. Check that its files are from one model.",
       checkpoint_.name, text_excerpt(name));
}

const TensorPointer& TensorEdits::at(const std::string& name) const {
  const auto found = checkpoint_.tensors.find(name);
  if (found != checkpoint_.tensors.end()) return found->second;
  fail("{} lacks the tensor {}. {}", checkpoint_.name, text_excerpt(name), kMismatchCure);
}

void TensorEdits::check_rows(const std::string& name, std::int64_t rows) const {
  if (rows_of(name) == rows) return;
  fail("{}: tensor {} has {} rows, and the config implies {}. {}", checkpoint_.name,
       text_excerpt(name), rows_of(name), rows, kMismatchCure);
}

}  // namespace plait::formats
