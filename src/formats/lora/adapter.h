// A PEFT LoRA adapter, and how it is merged into a model's tensors as they are read.
#pragma once
#include <map>
#include <string>

#include "formats/checkpoint.h"
#include "formats/lora/merged_tensor.h"
#include "formats/lora/settings.h"
#include "program/program.h"

namespace plait::formats::lora {

// What an adapter does to each weight of one program.
class Merger {
 public:
  Checkpoint operator()(const Checkpoint& model) const;

  std::int64_t reader_bytes() const;  // The memory that each reading thread needs.

 private:
  friend class Adapter;

  struct Change {
    program::Weight weight;
    std::shared_ptr<const StoredTensor> replacement;  // Set if the adapter saved it whole.
    std::optional<Delta> delta;
    bool is_embedding = false;  // An embedding's rows are the delta's inputs.
  };

  std::string adapter_name_;
  std::map<std::string, Change> changes_;  // The keys are the program's names.
  std::vector<std::string> untied_tables_;
};

class Adapter {
 public:
  explicit Adapter(const ModelFiles& files);  // Downloads it if need be.

  // PEFT adapts the two uses of a tied table separately, so such a model must be recorded again
  // from untied(config).
  bool unties_tables_of(const program::Program& program) const;
  static Config untied(const Config& config);

  // Throws an Error unless each of the adapter's tensors fits a weight.
  Merger fit(const program::Program& program, bool was_untied) const;

  // All else here leaves out a vision tower.
  bool changes_tower() const;
  Merger fit_tower(const program::Program& tower) const;

  const Checkpoint& tensors() const { return tensors_; }
  const std::string& name_of(const StoredTensor& tensor) const { return names_.at(&tensor); }
  bool trains_whole(const std::string& tensor) const { return settings_.is_saved_whole(tensor); }
  // Throws an Error if the adapter has a delta for the weight, in another shape.
  std::optional<Delta> find_delta(const program::Weight& weight, bool is_embedding) const;
  [[noreturn]] void refuse_misfits(const decltype(Checkpoint::tensors)& unused) const;

 private:
  Settings settings_;
  Checkpoint tensors_;  // Under the names of the modules that PEFT wrapped.
  Checkpoint tower_tensors_;
  std::map<const StoredTensor*, std::string> names_;
};

}  // namespace plait::formats::lora
