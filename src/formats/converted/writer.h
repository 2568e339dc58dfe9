// Writes the files of a converted model.
#pragma once
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "formats/converted/manifest.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::converted {

// A manifest that says who converted what, and has no weights yet.
Manifest start_manifest(const ModelFiles& files, std::string quantization);

// It is called before each weight is read, from the thread that may use the pool.
using Prepare = std::function<void(const program::Weight&)>;

// Weights from another source, which follow the others. Any that those have too are left out.
struct MoreWeights {
  std::vector<program::Weight> weights;
  std::shared_ptr<const program::WeightSource> source;
};

// Writes the weights file, shows progress, and adds the weights to the manifest. Throws at
// once if that would not leave `spare_bytes` of the disk free.
void write_weights(const std::filesystem::path& folder, Manifest& manifest,
                   std::span<const program::Weight> weights, const program::WeightSource& source,
                   ThreadPool& pool, std::int64_t spare_bytes = 0, const Prepare& prepare = {},
                   std::span<const MoreWeights> more = {});

// Writes the config and the sampling defaults, and copies the tokenizer and chat templates.
// `adapter` is the one that was merged into the weights, if any. A tower adds its config and
// its processor's files.
void write_companions(const std::filesystem::path& folder, const ModelFiles& files,
                      const Config& config, const ModelFiles* adapter = nullptr,
                      const TowerFiles* tower = nullptr);

}  // namespace plait::formats::converted
