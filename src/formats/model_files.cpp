#include "formats/model_files.h"

#include "base/error.h"
#include "formats/hub/repository.h"
#include "formats/json_file.h"

namespace plait::formats {
namespace fs = std::filesystem;
namespace {

// A shard index may name any file at all.
void check_stays_inside(std::string_view model, std::string_view file) {
  const fs::path path(file);
  bool inside = path.is_relative() && path.has_filename() &&
                file.find_first_of(std::string_view("\\\0", 2)) == std::string_view::npos;
  for (const fs::path& part : path) inside = inside && part != "..";
  if (!inside || path != path.lexically_normal() || path == ".") {
    fail("{} refers to {}, which is not the name of a file within its folder.", model,
         text_excerpt(file));
  }
}

}  // namespace

ModelFiles::ModelFiles(std::string_view model) {
  const bool on_hub = model.starts_with("HF://") || model.starts_with("hf://");
  name_ = model.substr(on_hub ? 5 : 0);
  std::error_code ignored;
  if (!on_hub && fs::is_directory(name_, ignored)) return;

  if (name_.ends_with(".gguf")) {
    fail(
        "{} is a GGUF file, which plait does not support. Name the Hugging Face model that it was "
        "converted from.",
        name_);
  }
  if (!on_hub && fs::exists(name_, ignored)) {
    fail("{} is a file. Name the model's folder, which holds config.json.", name_);
  }
  if (!hub::is_repository_name(name_)) {
    fail(
        "Cannot find the model \"{}\": it is neither a folder nor a Hugging Face name such as "
        "openai-community/gpt2.",
        model);
  }
  repository_ = std::make_shared<hub::Repository>(name_, hub::Settings::from_environment());
}

std::optional<fs::path> ModelFiles::first_of(std::initializer_list<std::string_view> files) const {
  for (const std::string_view file : files) {
    check_stays_inside(name_, file);
    const fs::path path = fs::path(name_) / file;
    std::error_code ignored;
    if (!repository_ && fs::is_regular_file(path, ignored)) return path;
  }
  return repository_ ? repository_->first_of(files) : std::nullopt;
}

std::optional<fs::path> ModelFiles::find_optional(std::string_view file) const {
  return repository_ ? repository_->find_optional(file) : first_of({file});
}

bool ModelFiles::repair(std::string_view file) const {
  return repository_ && repository_->repair(file);
}

fs::path ModelFiles::tokenizer_folder() const {
  if (!repository_) return name_;
  const auto vocabulary = first_of({"tokenizer.json", "vocab.json"});
  if (!vocabulary) fail("{} has no tokenizer.json, nor a vocab.json in its place.", name_);
  if (vocabulary->filename() == "vocab.json") first_of({"merges.txt"});
  for (const char* file :
       {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"}) {
    find_optional(file);
  }
  const bool has_jinja = find_optional("chat_template.jinja").has_value();
  find_optional(has_jinja ? "additional_chat_templates/tool_use.jinja" : "chat_template.json");
  return vocabulary->parent_path();
}

}  // namespace plait::formats
