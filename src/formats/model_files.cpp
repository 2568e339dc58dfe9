#include "formats/model_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "formats/gguf/parts.h"
#include "formats/gguf/tensor.h"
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

// Ollama keeps them under their checksums.
bool is_gguf_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const InputFile file(path);
  std::string magic(std::min<std::int64_t>(file.size(), 4), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(magic)));
  return magic == "GGUF" || path.extension() == ".gguf";
}

}  // namespace

ModelFiles::ModelFiles(std::string_view model) {
  const bool on_hub = model.starts_with("HF://") || model.starts_with("hf://");
  name_ = model.substr(on_hub ? 5 : 0);
  std::error_code ignored;
  if (const fs::path path = name_; !on_hub && fs::exists(path, ignored)) {
    const bool is_file = is_gguf_file(path);
    if (!is_file && !fs::is_directory(path, ignored)) {
      fail("{} is a file. Name the model's folder, which holds config.json, or a GGUF file.",
           name_);
    }
    folder_ = is_file ? path.parent_path() : path;
    if (is_file) open_gguf(path.filename().string());
    return;
  }

  const size_t colon = name_.find(':');
  const std::string repository = name_.substr(0, colon);
  if (!on_hub && repository.ends_with(".gguf")) fail("Cannot find the file {}.", name_);
  if (!hub::is_repository_name(repository)) {
    fail(
        "Cannot find the model \"{}\": it is neither a folder nor a Hugging Face name such as "
        "openai-community/gpt2.",
        model);
  }
  repository_ = std::make_shared<hub::Repository>(repository, hub::Settings::from_environment());
  if (colon != std::string::npos) open_gguf(find_gguf_on_hub(repository, name_.substr(colon + 1)));
}

std::string ModelFiles::find_gguf_on_hub(const std::string& repository,
                                         const std::string& choice) const {
  check_stays_inside(name_, choice);
  if (choice.ends_with(".gguf")) return choice;
  const std::vector<std::string> names = gguf::usual_file_names(repository, choice);
  if (auto found = repository_->locate(names)) return std::move(*found);
  fail(
      "{0} has no {1}, nor another usual name for that type. Look at its files, and name one as "
      "{0}:FILE.gguf.",
      repository, names.front());
}

void ModelFiles::open_gguf(const std::string& file) {
  const auto open = [&](const std::string& part) { return open_gguf_part(part, Extent::header); };
  gguf_headers_ =
      std::make_shared<const std::vector<gguf::Header>>(gguf::with_other_parts(open(file), open));
}

std::vector<gguf::Header> ModelFiles::download_gguf() const {
  const auto open = [&](const std::string& part) { return open_gguf_part(part, Extent::whole); };
  return gguf::with_other_parts(open(gguf_headers()[0].view.file), open);
}

gguf::Header ModelFiles::open_gguf_part(const std::string& file, Extent extent) const {
  const auto open = [&] {
    std::optional<FileView> view;
    if (repository_ && extent == Extent::header) {
      view = repository_->peek(file);
    } else if (const auto path = first_of({file})) {
      view = view_on_disk(file, *path);
    }
    if (!view) fail("{} needs the file {}, which is not there.", name_, text_excerpt(file));
    gguf::Header header = gguf::read_header(std::move(*view));
    if (extent == Extent::whole) gguf::check_whole(header);
    return header;
  };
  try {
    return open();
  } catch (const Error&) {
    if (!repair(file)) throw;
  }
  return open();
}

std::optional<fs::path> ModelFiles::first_of(std::initializer_list<std::string_view> files) const {
  for (const std::string_view file : files) {
    check_stays_inside(name_, file);
    const fs::path path = folder_ / file;
    std::error_code ignored;
    if (!repository_ && fs::is_regular_file(path, ignored)) return path;
  }
  return repository_ ? repository_->first_of(files) : std::nullopt;
}

std::optional<fs::path> ModelFiles::find_optional(std::string_view file) const {
  return repository_ ? repository_->find_optional(file) : first_of({file});
}

std::string ModelFiles::commit() const { return repository_ ? repository_->commit() : ""; }

bool ModelFiles::repair(std::string_view file) const {
  return repository_ && repository_->repair(file);
}

fs::path ModelFiles::tokenizer_folder() const {
  if (!repository_) return folder_;
  const auto vocabulary =
      first_of({"tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "tokenizer.gguf"});
  if (!vocabulary)
    fail("{} has no tokenizer.json, nor a vocab.json or a tokenizer.model in its place.", name_);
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
