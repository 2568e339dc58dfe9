// The modules that sentence-transformers runs on a pooled vector: Dense and LayerNorm.
#pragma once
#include <span>
#include <string>

#include "formats/checkpoint.h"
#include "formats/config.h"
#include "program/ops.h"

namespace plait::formats {

struct HeadModule {
  enum class Kind { dense, layer_norm };

  Kind kind;
  std::string name;    // Its tensors are `name`.weight, .bias and .residual.weight.
  std::string folder;  // It is empty if they are in the model's own checkpoint.
  int outputs;
  bool has_bias = false;
  program::Activation activation = program::Activation::none;
  bool adds_input = false;
  bool gives_score = false;
};

std::string head_module_name(size_t place);  // The first after the pooling has place 0.

// Refuses, by name, any setting that plait cannot follow.
HeadModule read_head_module(HeadModule::Kind kind, const ModelFiles& files,
                            const std::string& folder, size_t place);

// Reads a module's config.json, which must be there.
Config read_module_config(const ModelFiles& files, const std::string& folder);

// Adds the modules' tensors, which it downloads if need be.
Checkpoint with_head_modules(Checkpoint checkpoint, const ModelFiles& files,
                             std::span<const HeadModule> modules);

}  // namespace plait::formats
