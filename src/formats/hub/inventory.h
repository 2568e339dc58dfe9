// The models in the cache that Hugging Face's tools share. It uses no network, and reads no
// weights.
#pragma once
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/hub/cache.h"
#include "formats/hub/model_name.h"

namespace plait::formats::hub {

// One GGUF file with its parts and maybe a vision tower, or else all other files of one commit.
struct CachedModel {
  ModelName name;  // It is the shortest that means these files.
  std::string commit;
  std::string gguf_file;  // The first part, or empty.
  std::vector<std::string> files;
  bool is_whole = false;  // It has a config and all of its weights.
  std::int64_t bytes = 0;
  std::time_t modified = 0;

  std::string origin() const;  // It equals ModelFiles::origin().
  bool is_adapter() const;     // It is PEFT's, with no model beside it.
};

std::vector<CachedModel> cached_models(const Cache& cache);

// Gives the model that a name means, of those in the cache. It need not be whole.
std::optional<CachedModel> find_cached(const ModelName& name);

// Counts no file twice, since it follows no link.
std::int64_t bytes_under(const std::filesystem::path& path);

// A download that broke off has bytes that belong to no file yet.
std::int64_t unfinished_bytes(const Cache& cache);

// Gives the files and blobs that only these models need, or the cache's folder if no weights, nor
// another download's start, would be left.
std::vector<std::filesystem::path> paths_only_of(const std::vector<CachedModel>& models,
                                                 const Cache& cache);

}  // namespace plait::formats::hub
