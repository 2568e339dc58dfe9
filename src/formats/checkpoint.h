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

// The elements are in row-major order. Several threads may read at once.
class StoredTensor {
 public:
  virtual ~StoredTensor() = default;

  virtual const std::vector<std::int64_t>& shape() const = 0;
  virtual void check_readable() const = 0;  // Throws if its type is one that read() lacks.
  virtual void read(std::int64_t first_element, std::span<float> out) const = 0;
  virtual std::vector<std::int64_t> read_integers() const = 0;  // Throws if they are floats.
  // Reads the stored bytes. Throws unless the elements have `type`, spelled as in safetensors.
  virtual void read_raw(std::string_view type, std::int64_t first_byte,
                        std::span<std::byte> out) const;
  // Whether it is [outputs, inputs] even where transformers saves the transpose.
  virtual bool is_output_major() const { return false; }
  // Whether it is [inputs, outputs] even where transformers saves the transpose of that.
  virtual bool is_input_major() const { return false; }

  // A format that holds the stored values exactly, if the kind of file has one for each tensor.
  virtual std::optional<program::WeightFormat> own_format() const { return std::nullopt; }
  // Packs rows into a panel that holds zeros, in own_format(), which must be an integer format.
  virtual void read_panel(std::int64_t first_row, int rows, std::span<std::byte> panel) const;
};

struct Checkpoint {
  std::string name;  // Messages use this name.
  std::map<std::string, std::shared_ptr<const StoredTensor>, std::less<>> tensors;
  // In a GGUF file, every matrix is [outputs, inputs], stacked projections are not interleaved, and
  // a norm's weights already include any addend, such as Gemma's 1.
  bool is_gguf = false;

  // Tries each name that the tensor may have been saved under. Gives null if there is none.
  std::shared_ptr<const StoredTensor> find(const std::string& tensor) const;
};

std::vector<std::string> spellings_of(
    const std::string& tensor);  // Checkpoint::find() tries these.

// Downloads the weights if need be, and checks that the files are well formed and whole.
Checkpoint open_checkpoint(const ModelFiles& files);
std::optional<Checkpoint> find_checkpoint(const ModelFiles& files);  // It may have no weights.

}  // namespace plait::formats
