// What models take of the disk: their downloads, in the cache that Hugging Face's tools share, and
// the converted copies that plait keeps.
#pragma once
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace plait::engine {

struct StoredModel {
  std::string name;
  std::string repository;
  std::int64_t downloaded_bytes = 0;
  std::int64_t converted_bytes = 0;
  std::vector<std::string> quantizations;  // Each copy has one.
  bool is_whole = true;
  bool is_shared = false;  // Another tool has downloaded or used some of the repository.
  bool is_in_use = false;  // A process of plait's has the repository open.
};

// Those that plait can run, and all that it has downloaded or converted.
std::vector<StoredModel> stored_models();

struct Removal {
  std::vector<std::string> names;
  std::vector<std::filesystem::path> paths;
  std::int64_t downloaded_bytes = 0;
  std::int64_t converted_bytes = 0;
  std::vector<std::string> objections;  // Each is a sentence. If there are any, ask the user first.
  std::string repository;
};

// "org/name" means the whole repository. With a type or a revision, it means only that. Throws an
// Error if there is nothing to remove.
Removal plan_removal(const std::string& model, bool only_converted);
void carry_out(const Removal& removal);

}  // namespace plait::engine
