#include "engine/tools/store.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/temp_folder.h"
#include "engine/runtime/model_status.h"
#include "formats/converted/kept_copies.h"
#include "formats/hub/inventory.h"
#include "formats/hub/use_mark.h"

namespace plait::engine {
namespace {

using formats::converted::ListedCopy;
using formats::hub::CachedModel;

formats::hub::Cache cache_of(const std::string& repository) {
  return {repository, formats::hub::Settings::from_environment()};
}

void add_copy(StoredModel& model, const ListedCopy& copy) {
  model.converted_bytes += copy.bytes;
  if (!copy.quantization.empty()) model.quantizations.push_back(copy.quantization);
}

std::vector<StoredModel> models_of_repository(const std::string& repository,
                                              std::vector<ListedCopy> copies) {
  std::erase_if(copies, [&](const ListedCopy& copy) { return copy.repository != repository; });
  const formats::hub::Cache cache = cache_of(repository);
  const StoredModel bare{.name = repository,
                         .repository = repository,
                         .is_shared = cache.shows_other_tools(),
                         .is_in_use = !formats::hub::processes_using(repository).empty()};
  std::vector<StoredModel> models;
  for (const CachedModel& cached : formats::hub::cached_models(cache)) {
    StoredModel& model = models.emplace_back(bare);
    model.name = cached.name.to_string();
    model.downloaded_bytes = cached.bytes;
    model.is_whole = cached.is_whole;
    std::erase_if(copies, [&](const ListedCopy& copy) {
      if (copy.source == cached.origin()) add_copy(model, copy);
      return copy.source == cached.origin();
    });
  }
  // What belongs to no model goes under the repository's own name, by which `rm` finds it.
  const std::int64_t unfinished = formats::hub::unfinished_bytes(cache);
  if (unfinished == 0 && copies.empty()) return models;
  auto rest = std::ranges::find(models, repository, &StoredModel::name);
  if (rest == models.end()) {
    rest = models.insert(rest, bare);
    rest->is_whole = unfinished == 0;
  }
  rest->downloaded_bytes += unfinished;
  for (const ListedCopy& copy : copies) add_copy(*rest, copy);
  return models;
}

std::vector<CachedModel> models_meant(const formats::hub::ModelName& name,
                                      const formats::hub::Cache& cache) {
  const std::optional<CachedModel> found = formats::hub::find_cached(name);
  if (!found) return {};
  std::vector<CachedModel> models = formats::hub::cached_models(cache);
  const bool names_a_file = !name.gguf.empty() || !name.folder.empty();
  std::erase_if(models, [&](const CachedModel& model) {
    return model.commit != found->commit || (names_a_file && model.gguf_file != found->gguf_file);
  });
  return models;
}

void add_downloads(std::vector<std::filesystem::path> paths, const formats::hub::Cache& cache,
                   Removal& removal) {
  for (std::filesystem::path& path : paths) {
    std::error_code ignored;
    if (!exists(symlink_status(path, ignored))) continue;
    removal.downloaded_bytes += formats::hub::bytes_under(path);
    removal.paths.push_back(std::move(path));
  }
  if (!cache.shows_other_tools()) return;
  removal.objections.push_back(fmt::format(
      "Another tool, such as transformers, has downloaded or used files of {}, and would have to "
      "fetch them again. --converted leaves them in place.",
      cache.repository()));
}

void add_users(const std::string& repository, Removal& removal) {
  const std::vector<int> processes = formats::hub::processes_using(repository);
  if (!processes.empty()) {
    removal.objections.push_back(fmt::format("{} is in use by a running plait (process {}).",
                                             repository, fmt::join(processes, ", ")));
  } else if (repository.starts_with("local/")) {
    removal.objections.emplace_back(
        "It was calibrated from a folder, so plait cannot tell whether it is in use.");
  }
}

}  // namespace

std::vector<StoredModel> stored_models() {
  const std::vector<ListedCopy> copies = formats::converted::list_kept_copies();
  std::set<std::string> repositories;
  for (const ListedCopy& copy : copies) repositories.insert(copy.repository);
  for (const ModelStatus& model : models_on_disk()) {
    repositories.insert(model.name.substr(0, model.name.find_first_of("@:")));
  }
  for (const std::string& repository :
       formats::hub::Cache::repositories(formats::hub::Settings::from_environment())) {
    if (cache_of(repository).is_known_to_plait()) repositories.insert(repository);
  }
  std::vector<StoredModel> all;
  for (const std::string& repository : repositories) {
    for (StoredModel& model : models_of_repository(repository, copies))
      all.push_back(std::move(model));
  }
  return all;
}

Removal plan_removal(const std::string& model, bool only_converted) {
  const auto name =
      formats::hub::parse_model_name(model, formats::hub::endpoint_from_environment());
  if (!name) {
    fail("{} is not a name that `plait list` shows. plait removes no folder or file of yours.",
         model);
  }
  const formats::hub::Cache cache = cache_of(name->repository);
  const bool is_all = name->to_string() == name->repository && model.find('@') == model.npos;
  const std::vector<CachedModel> models =
      is_all ? formats::hub::cached_models(cache) : models_meant(*name, cache);

  Removal removal{.repository = name->repository};
  for (const CachedModel& each : models) removal.names.push_back(each.name.to_string());
  if (models.empty()) removal.names = {name->to_string()};
  if (!only_converted && (is_all || !models.empty())) {
    add_downloads(is_all ? std::vector{cache.folder()} : formats::hub::paths_only_of(models, cache),
                  cache, removal);
  }
  for (const ListedCopy& copy : formats::converted::list_kept_copies()) {
    if (copy.repository != name->repository) continue;
    if (!is_all && std::ranges::count(models, copy.source, &CachedModel::origin) == 0) continue;
    removal.converted_bytes += copy.bytes;
    removal.paths.push_back(copy.folder);
  }
  if (removal.paths.empty()) {
    fail("There is no {} {} on this machine. `plait list` shows what there is.",
         only_converted ? "converted copy of" : "model", name->to_string());
  }
  add_users(name->repository, removal);
  return removal;
}

void carry_out(const Removal& removal) {
  for (const std::filesystem::path& path : removal.paths) {
    if (!remove_tree(path)) {
      fail("Cannot remove all of {}. It may be open, or another user's.", path.string());
    }
  }
  cache_of(removal.repository).drop_empty_snapshots();
}

}  // namespace plait::engine
