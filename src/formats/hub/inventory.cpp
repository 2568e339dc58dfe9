#include "formats/hub/inventory.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"
#include "formats/gguf/file_choice.h"

namespace plait::formats::hub {
namespace fs = std::filesystem;
namespace {

using FileNames = std::vector<std::string>;

// Gives the cached files of a set such as model-00001-of-00003.safetensors, and how many it has.
std::pair<FileNames, size_t> shards_beside(const std::string& file, const FileNames& files) {
  const size_t of = file.rfind("-of-");
  if (of == file.npos || of == 0) return {{file}, 1};
  size_t count = 1;
  std::from_chars(file.data() + of + 4, file.data() + file.size(), count);
  const std::string start = file.substr(0, file.rfind('-', of - 1) + 1);
  FileNames shards;
  for (const std::string& other : files) {
    if (other.starts_with(start) && other.ends_with(file.substr(of))) shards.push_back(other);
  }
  return {shards, count};
}

bool has_adapter(const FileNames& files) {
  const auto has = [&](std::string_view name) { return std::ranges::count(files, name) > 0; };
  return has("adapter_config.json") &&
         (has("adapter_model.safetensors") || has("adapter_model.bin"));
}

bool holds_weights(std::string_view file) {
  return file.ends_with(".gguf") || file.ends_with(".safetensors") || file.ends_with(".bin");
}

bool has_config_and_weights(const FileNames& files) {
  const auto has = [&](std::string_view name) { return std::ranges::count(files, name) > 0; };
  if (has("mlc-chat-config.json")) return has("params_shard_0.bin");
  const auto is_of_whole_set = [&](const std::string& file) {
    const bool is_shard = file.find('/') == file.npos && file.find("-of-") != file.npos;
    if (!is_shard) return false;
    const auto [shards, count] = shards_beside(file, files);
    return shards.size() >= count;
  };
  return has("config.json") &&
         (has("model.safetensors") || has("plait.safetensors") || has("pytorch_model.bin") ||
          std::ranges::any_of(files, is_of_whole_set));
}

std::string choice_among(const FileNames& models, const ModelName& name) {
  if (name.gguf.ends_with(".gguf")) return name.gguf;
  FileNames within = models;
  std::erase_if(within, [&](const std::string& file) {
    return !name.folder.empty() && !file.starts_with(name.folder + "/");
  });
  try {
    return gguf::choose_file(name.repository, within, name.gguf);
  } catch (const Error&) {
    return "";
  }
}

// Gives the file's type, if that would choose it among all that the repository has.
std::string shortest_choice(const std::string& file, const FileNames& models, ModelName name) {
  std::string stem = file.substr(0, file.rfind("-00001-of-"));
  if (stem.ends_with(".gguf")) stem.resize(stem.rfind('.'));
  name.gguf = stem.substr(stem.find_last_of("-./") + 1);
  return !name.gguf.empty() && choice_among(models, name) == file ? name.gguf : file;
}

FileNames all_gguf_models(const Cache& cache, const std::string& commit) {
  const std::optional<Listing> listing = cache.read_listing(commit);
  if (!listing) return gguf::model_files_among(cache.files(commit));
  FileNames files;
  for (const auto& entry : *listing) files.push_back(entry.first);
  return gguf::model_files_among(std::move(files));
}

void measure(CachedModel& model, const Cache& cache) {
  constexpr std::int64_t kNanosecondsPerSecond = 1'000'000'000;
  for (const std::string& file : model.files) {
    try {
      const FileStamp stamp = InputFile(cache.path_of(model.commit, file)).stamp();
      model.bytes += stamp.size;
      model.modified =
          std::max<std::time_t>(model.modified, stamp.modified_ns / kNanosecondsPerSecond);
    } catch (const Error&) {
      model.is_whole = false;
    }
  }
}

// Any that is not a GGUF model comes last.
std::vector<CachedModel> models_of_commit(const Cache& cache, const std::string& revision,
                                          const std::string& commit) {
  const FileNames files = cache.files(commit);
  const FileNames firsts = gguf::model_files_among(files);
  const FileNames known = firsts.empty() ? firsts : all_gguf_models(cache, commit);
  const ModelName bare{cache.repository(), revision};
  std::vector<CachedModel> models;
  FileNames rest = files;
  for (const std::string& first : firsts) {
    auto [parts, count] = shards_beside(first, files);
    std::erase_if(rest, [&all = parts](const auto& file) { return std::ranges::count(all, file); });
    const bool is_whole = parts.size() >= count;
    models.push_back({{bare.repository, revision, shortest_choice(first, known, bare)},
                      commit,
                      first,
                      std::move(parts),
                      is_whole});
  }
  // All the types share a vision tower. It is counted once, with the first.
  for (const std::string& tower : gguf::mmproj_files_among(files, false)) {
    if (models.empty()) break;
    models.front().files.push_back(tower);
    std::erase(rest, tower);
  }
  const bool is_whole = has_config_and_weights(rest) || has_adapter(rest);
  if (is_whole || (models.empty() && !rest.empty())) {
    models.push_back({bare, commit, "", std::move(rest), is_whole});
  }
  for (CachedModel& model : models) measure(model, cache);
  return models;
}

}  // namespace

std::string CachedModel::origin() const {
  return fmt::format("{}@{}{}", name.repository, commit, gguf_file.empty() ? "" : ":" + gguf_file);
}

bool CachedModel::is_adapter() const {
  return has_adapter(files) && !has_config_and_weights(files);
}

std::vector<CachedModel> cached_models(const Cache& cache) {
  const std::map<std::string, std::string> revisions = cache.revisions();
  std::vector<CachedModel> models;
  for (const std::string& commit : cache.commits()) {
    std::string revision = commit;
    for (const auto& [name, target] : revisions) {
      if (target == commit && revision != kMainBranch) revision = name;
    }
    for (CachedModel& model : models_of_commit(cache, revision, commit)) {
      models.push_back(std::move(model));
    }
  }
  return models;
}

std::optional<CachedModel> find_cached(const ModelName& name) {
  const Cache cache(name.repository, Settings::from_environment());
  std::vector<CachedModel> models =
      models_of_commit(cache, name.revision, cache.choose_commit(name.revision));
  if (models.empty()) return std::nullopt;
  if (name.gguf.empty() && name.folder.empty() && models.back().gguf_file.empty()) {
    return std::move(models.back());
  }
  const std::string& commit = models.front().commit;
  std::string file = choice_among(all_gguf_models(cache, commit), name);
  auto found = std::ranges::find(models, file, &CachedModel::gguf_file);
  // A name with no type takes the best that is here, if the usual one is not.
  if (found == models.end() && name.gguf.empty()) {
    file = choice_among(gguf::model_files_among(cache.files(commit)), name);
    found = std::ranges::find(models, file, &CachedModel::gguf_file);
  }
  if (file.empty() || found == models.end()) return std::nullopt;
  return std::move(*found);
}

std::int64_t bytes_under(const fs::path& path) {
  std::error_code error;
  const auto size_of = [](const fs::path& file) -> std::int64_t {
    std::error_code failed;
    if (!fs::is_regular_file(fs::symlink_status(file, failed))) return 0;
    const auto bytes = static_cast<std::int64_t>(fs::file_size(file, failed));
    return failed ? 0 : bytes;
  };
  std::int64_t bytes = size_of(path);
  for (fs::recursive_directory_iterator at(path, error), end; at != end; at.increment(error)) {
    bytes += size_of(at->path());
  }
  return bytes;
}

std::int64_t unfinished_bytes(const Cache& cache) {
  std::int64_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator at(cache.folder() / "blobs", error), end; at != end;
       at.increment(error)) {
    if (at->path().extension() == ".incomplete") bytes += bytes_under(at->path());
  }
  return bytes;
}

std::vector<fs::path> paths_only_of(const std::vector<CachedModel>& models, const Cache& cache) {
  bool leaves_more =
      models.size() < cached_models(cache).size() ||
      (std::ranges::all_of(models, &CachedModel::is_whole) && unfinished_bytes(cache) > 0);
  std::set<fs::path> links;
  for (const CachedModel& model : models) {
    for (const std::string& file : model.files) links.insert(cache.path_of(model.commit, file));
  }
  // A vision tower goes with the last GGUF model of its commit, unless another tool fetched it.
  for (const CachedModel& model : models) {
    if (model.gguf_file.empty()) continue;
    const FileNames files = cache.files(model.commit);
    const bool is_needed = std::ranges::any_of(
        gguf::model_files_among(files),
        [&](const auto& file) { return !links.contains(cache.path_of(model.commit, file)); });
    for (const std::string& tower : gguf::mmproj_files_among(files, false)) {
      if (is_needed || !cache.is_own_download(model.commit, tower))
        links.erase(cache.path_of(model.commit, tower));
    }
  }
  std::set<fs::path> going;
  std::set<fs::path> staying;
  for (const std::string& commit : cache.commits()) {
    for (const std::string& file : cache.files(commit)) {
      const fs::path link = cache.path_of(commit, file);
      leaves_more |= holds_weights(file) && !links.contains(link);
      std::error_code no_link;
      const fs::path blob = fs::read_symlink(link, no_link).filename();
      if (no_link || blob.empty() || blob.string().starts_with('.')) continue;
      (links.contains(link) ? going : staying).insert(cache.folder() / "blobs" / blob);
    }
  }
  if (!leaves_more) return {cache.folder()};
  std::vector<fs::path> paths(links.begin(), links.end());
  for (const fs::path& blob : going) {
    if (!staying.contains(blob)) paths.push_back(blob);
  }
  return paths;
}

}  // namespace plait::formats::hub
