#include "formats/hub/gguf_lookup.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "formats/gguf/file_choice.h"
#include "formats/json_file.h"

namespace plait::formats::hub {
namespace {

// Other .bin files, such as training_args.bin, hold no model.
bool holds_other_weights(std::string_view file) {
  const auto starts = [&](std::string_view start) { return file.starts_with(start); };
  if (file.find('/') != file.npos) return false;
  return file.ends_with(".safetensors") ||
         ((file.ends_with(".bin") || file.ends_with(".pt")) &&
          std::ranges::any_of(
              std::array{"pytorch_model", "adapter_model", "params_shard", "medusa_lm_head"},
              starts));
}

std::vector<std::string> paths_in(const Listing& listing) {
  std::vector<std::string> paths;
  for (const auto& entry : listing) paths.push_back(entry.first);
  return paths;
}

std::optional<std::string> choose_unless_other_weights(std::string_view repository,
                                                       std::vector<std::string> files,
                                                       std::string_view type) {
  if (std::ranges::any_of(files, holds_other_weights)) return std::nullopt;
  const std::vector<std::string> models = gguf::model_files_among(std::move(files));
  if (models.empty()) return std::nullopt;
  return gguf::choose_file(repository, models, type);
}

std::optional<std::string> find_default(Repository& repository) {
  const std::vector<std::string> cached = repository.cached_files();
  if (std::ranges::any_of(cached, holds_other_weights)) return std::nullopt;
  const Listing* listing = nullptr;
  try {
    listing = repository.listing();
  } catch (const Error&) {
    // A model that has a tokenizer of its own is no mere GGUF repository, and needs no listing.
    constexpr std::array<std::string_view, 7> kSigns = {
        "tiktoken.model", "tokenizer.json",      "tokenizer.model", "vocab.json",
        "vocab.txt",      "adapter_config.json", "plait.json"};
    if (repository.commit().empty() ||
        !repository.locate(std::vector<std::string>(kSigns.begin(), kSigns.end()))) {
      throw;
    }
    return std::nullopt;
  }
  if (listing) return choose_unless_other_weights(repository.name(), paths_in(*listing), "");
  // The cache may hold only some of the types, so only the default one is sure to be meant.
  return choose_unless_other_weights(repository.name(), cached, gguf::kDefaultType);
}

std::string find_in_folder(std::vector<std::string> files, const ModelName& name) {
  std::vector<std::string> models = gguf::model_files_among(std::move(files));
  std::erase_if(models, [&](const auto& file) { return !file.starts_with(name.folder + "/"); });
  if (!models.empty()) return gguf::choose_file(name.repository, models, name.gguf);
  fail(
      "plait finds no GGUF file in the folder {0} of {1}, and runs other models only from the top "
      "of a repository. Name {1}, or download that folder and name the copy.",
      text_excerpt(name.folder), name.repository);
}

std::string find_by_type(Repository& repository, const std::string& type) {
  const std::vector<std::string> usual = gguf::usual_file_names(repository.name(), type);
  const std::vector<std::string> cached = gguf::model_files_among(repository.cached_files());
  // A usual name would be the choice from a listing too, so the hub need not be asked.
  const auto known = std::ranges::find_first_of(usual, cached);
  if (known != usual.end() && !repository.has_listing()) return *known;

  if (const Listing* listing = repository.listing()) {
    return gguf::choose_file(repository.name(), gguf::model_files_among(paths_in(*listing)), type);
  }
  if (repository.is_offline() && !cached.empty()) {
    return gguf::choose_file(repository.name(), cached, type);
  }
  if (auto guessed = repository.locate(usual)) return std::move(*guessed);
  fail(
      "The hub does not list the files of {0}, and has no {1}, nor another usual name for that "
      "type. Look at its files, and name one as {0}:FILE.gguf.",
      repository.name(), usual.front());
}

}  // namespace

std::optional<std::string> find_gguf(Repository& repository, const ModelName& name) {
  if (name.gguf.ends_with(".gguf")) return name.gguf;
  if (!name.folder.empty()) {
    const Listing* listing = repository.listing();
    return find_in_folder(listing ? paths_in(*listing) : repository.cached_files(), name);
  }
  if (name.gguf.empty()) return find_default(repository);
  return find_by_type(repository, name.gguf);
}

std::optional<std::string> find_gguf(std::vector<std::string> files, const ModelName& name) {
  if (name.gguf.ends_with(".gguf")) return name.gguf;
  if (!name.folder.empty()) return find_in_folder(std::move(files), name);
  if (name.gguf.empty()) return choose_unless_other_weights(name.repository, std::move(files), "");
  return gguf::choose_file(name.repository, gguf::model_files_among(std::move(files)), name.gguf);
}

std::vector<std::string> files_beside(Repository& repository, const std::string& model_file) {
  std::vector<std::string> files = repository.cached_files();
  if (!repository.has_listing() && !repository.is_offline() &&
      gguf::mmproj_files_among(files, false).empty()) {
    try {
      // This asks for the listing too, unless the cache knows that none of the names is there.
      if (auto guessed = repository.locate(gguf::usual_mmproj_names(model_file))) {
        files.push_back(std::move(*guessed));
      }
    } catch (const Error& error) {  // Most models have no tower, so this is no cause to warn.
      log::info("The hub did not say whether {} has a vision tower.", repository.name());
      log::debug("{}", error.what());
    }
  }
  return repository.has_listing() ? paths_in(*repository.listing()) : files;
}

}  // namespace plait::formats::hub
