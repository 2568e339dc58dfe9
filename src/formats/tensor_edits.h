// Undoes what a converter did to a checkpoint's tensors, by replacing them with views.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "formats/row_view.h"
#include "formats/tensor_views.h"

namespace plait::formats {

// A tensor's name, with a # in place of the first part that is a number.
struct LayerName {
  explicit LayerName(std::string name);
  std::string fill(std::string_view other) const;  // Puts the layer in place of its #.

  std::string pattern;
  int layer = -1;
};

// A `pattern` names a tensor, or a module with its weight and bias. In it, # stands for a layer's
// number and * for any text. It need not match anything. A wrong shape throws an Error.
class TensorEdits {
 public:
  struct Part {
    std::string module;  // A # becomes the whole's layer, and its ".weight" or ".bias" is added.
    std::int64_t rows;
  };

  explicit TensorEdits(Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // The tensor must have `rows` rows. Quantized ones stay quantized.
  void reorder_rows(std::string_view pattern, std::int64_t rows, const RowMap& stored_row);
  // Takes apart projections that are stacked in this order.
  void split(std::string_view pattern, const std::vector<Part>& parts);
  // One size may be -1, for whatever is left.
  void reshape(std::string_view pattern, const std::vector<std::int64_t>& shape);
  void change_values(std::string_view pattern, const std::function<float(float)>& change);
  void drop(std::string_view pattern);

  // Any other edit is made of these.
  std::vector<std::string> matching(std::string_view pattern) const;
  std::int64_t rows_of(const std::string& name) const;
  TensorPointer take(const std::string& name);
  void add(const std::string& name, TensorPointer tensor);

 private:
  const TensorPointer& at(const std::string& name) const;
  void check_rows(const std::string& name, std::int64_t rows) const;

  Checkpoint& checkpoint_;
};

}  // namespace plait::formats
