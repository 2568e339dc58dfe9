// A model's tensors by name, whatever kind of file they are in.
#pragma once
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/model_files.h"
#include "program/weight_format.h"

namespace plait::formats {

// Row-major. May be read from several threads at once.
class StoredTensor {
 public:
  virtual ~StoredTensor() = default;

  virtual const std::vector<std::int64_t>& shape() const = 0;
  virtual void check_readable() const = 0;  // Throws if its type is one that read() lacks.
  virtual void read(std::int64_t first_element, std::span<float> out) const = 0;
  virtual std::vector<std::int64_t> read_integers() const = 0;  // All. Throws if it has none.
  // Bytes as they are stored. Throws unless the elements have `type`, spelled as in safetensors.
  virtual void read_raw(std::string_view type, std::int64_t first_byte,
                        std::span<std::byte> out) const;
  // Whether it is [outputs, inputs] even where transformers saves the transpose.
  virtual bool is_output_major() const { return false; }

  // A format that holds the stored values exactly, if the kind of file has one for each tensor.
  virtual std::optional<program::WeightFormat> own_format() const { return std::nullopt; }
  // Only if own_format() is an integer one: packs rows in it, into a panel that holds zeros.
  virtual void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const;
};

struct Checkpoint {
  std::string name;  // For messages.
  std::map<std::string, std::shared_ptr<const StoredTensor>, std::less<>> tensors;
  // Then, whatever transformers saves, every matrix is [outputs, inputs], stacked projections do
  // not take turns, and gains lack no addend.
  bool is_gguf = false;

  // Under any of the ways in which a model's tensor is saved. Null if there is none.
  std::shared_ptr<const StoredTensor> find(const std::string& tensor) const;
};

// Downloads the weights if need be, and checks that the files are well formed and whole.
Checkpoint open_checkpoint(const ModelFiles& files);
std::optional<Checkpoint> find_checkpoint(const ModelFiles& files);  // If it has weights at all.

}  // namespace plait::formats
