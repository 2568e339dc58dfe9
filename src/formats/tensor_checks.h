// Checks that a program uses all of a checkpoint that matters, so that it is the same model.
#pragma once
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "plait/error.h"
#include "program/program.h"

namespace plait::formats {

// The program ties its lm_head to its embedding, but the checkpoint has a different one.
class OwnLmHead : public Error {
 public:
  using Error::Error;
};

// Returns the names of the embedding and the lm_head, in that order, or one name if they are tied.
std::vector<std::string> vocabulary_tables(const program::Program& program);

// Returns null if there is none. A tied table may be saved under either of its names.
const StoredTensor* find_tensor(const Checkpoint& checkpoint, const program::Program& program,
                                const program::Weight& weight);

// Whether the program ties two tensors that the checkpoint both has. Reads no weights.
bool stores_tied_table_twice(const Checkpoint& checkpoint, const program::Program& program);

// Whether those two differ anywhere. transformers then leaves them untied, whatever the config
// says.
bool has_own_lm_head(const Checkpoint& checkpoint, const program::Program& program);

// Throws OwnLmHead if they do.
void refuse_own_lm_head(const Checkpoint& checkpoint, const program::Program& program);

// Returns the tensors that the program does not use, except those that are known to be harmless.
std::vector<std::string> unused_tensors(const Checkpoint& checkpoint,
                                        const program::Program& program);

// Throws OwnLmHead, or an Error that names an unused tensor.
void refuse_unused_tensors(const Checkpoint& checkpoint, const program::Program& program);

// The names in a model's safetensors files, or none if they cannot be listed. Downloads no weights.
std::vector<std::string> list_tensor_names(const ModelFiles& files);

// For a multimodal model in safetensors, refuses a text model that is saved under names that plait
// does not know, or that has unknown parts beside it. It downloads no weights, and leaves any other
// fault for loading to find.
void check_text_model_names(const ModelFiles& files, const program::Program& program);

}  // namespace plait::formats
