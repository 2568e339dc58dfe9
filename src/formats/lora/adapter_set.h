// Adapters that requests choose between. They stay apart from the model's weights, as the low-rank
// updates of its ops.
#pragma once
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/lora/adapter.h"
#include "program/program.h"

namespace plait::formats::lora {

class AdapterSet {
 public:
  // Gives the compiled program each adapter's updates, and appends their factors to its weights.
  // The adapters are numbered from 1. Throws an Error for one that cannot share the weights.
  AdapterSet(std::span<const Adapter> adapters, program::Program& program);

  // Returns a source of the factors and of all that `model` has. Throws an Error if an adapter was
  // saved with other embeddings than the model's. The set must outlive the result.
  std::shared_ptr<const program::WeightSource> beside(
      std::shared_ptr<const program::WeightSource> model) const;

 private:
  class Binder;
  class Source;

  struct Factor {
    std::shared_ptr<const StoredTensor> stored;
    std::string place;  // Messages call it this.
    float scale = 1;
    // B is stored as [outputs, rank], and this says which of those rows the factor has. Without it,
    // the factor is an A, stored as [rank, inputs].
    std::optional<program::Weight> rows_of_b;
    std::optional<program::Weight> input_order;  // See program/column_order.h.
  };

  // PEFT saves an embedding or an lm_head that has an update whole, though it did not train it.
  struct SavedTable {
    std::shared_ptr<const StoredTensor> stored;
    std::string place;
  };
  struct Table {
    program::Weight weight;
    std::vector<SavedTable> copies;
  };

  static void check_copies(const Table& table, const program::WeightSource& model);

  std::map<std::string, Factor> factors_;  // The keys are the names of their weights.
  std::map<program::WeightId, Table> tables_;
};

// Drops the weights that an AdapterSet added. The result describes the model, but cannot run.
program::Program without_factors(program::Program program);

}  // namespace plait::formats::lora
