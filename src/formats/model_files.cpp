#include "formats/model_files.h"

#include <algorithm>

#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "formats/gguf/parts.h"
#include "formats/gguf/tensor.h"
#include "formats/hub/gguf_lookup.h"
#include "formats/json_file.h"

namespace plait::formats {
namespace fs = std::filesystem;
namespace {

// A shard index, or the hub, may name any file at all. On Windows "/a" and "C:a" count as relative.
void check_stays_inside(std::string_view model, std::string_view file) {
  const fs::path path(file);
  bool inside = !path.has_root_path() && path.has_filename() &&
                file.find_first_of(std::string_view("\\\0", 2)) == std::string_view::npos;
  for (const fs::path& part : path) inside = inside && part != "..";
  if (!inside || path != path.lexically_normal() || path == ".") {
    fail("{} refers to {}, which is not the name of a file within its folder.", model,
         text_excerpt(file));
  }
}

// The name is not enough, because Ollama names GGUF files after their checksums.
bool is_gguf_file(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const InputFile file(path);
  std::string magic(std::min<std::int64_t>(file.size(), 4), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(magic)));
  return magic == "GGUF" || path.extension() == ".gguf";
}

// Hashes all that comes before the first tensor.
std::uint64_t hash_of_header(const gguf::Header& header) {
  std::int64_t end = header.view.size;
  for (const auto& entry : header.tensors) end = std::min(end, entry.second.offset);
  Digest digest;
  std::vector<std::byte> chunk;
  for (std::int64_t done = 0; done < end; done += std::ssize(chunk)) {
    chunk.resize(std::min(end - done, 256 * kKiB));
    header.view.read_at(done, chunk);
    digest.add_bytes(chunk);
  }
  return digest.value();
}

// Gives nothing if the cached file must first be checked whole.
std::optional<gguf::Header> peek_at_header(hub::Repository& repository, const std::string& file) {
  const bool is_cached = std::ranges::count(repository.cached_files(), file) > 0;
  std::optional<FileView> view = repository.peek(file);
  if (!view) return std::nullopt;
  if (!is_cached) return gguf::read_header(std::move(*view));
  try {
    gguf::Header header = gguf::read_header(std::move(*view));
    if (repository.is_header_sound(file, hash_of_header(header))) return header;
  } catch (const Error& error) {
    log::debug("{}", error.what());  // If the file is sound, reading it again will say the same.
  }
  return std::nullopt;
}

}  // namespace

ModelFiles::ModelFiles(std::string_view model)
    : name_(model), found_(std::make_shared<std::map<std::string, fs::path>>()) {
  std::error_code ignored;
  if (const fs::path path = name_; !hub::is_link(model) && fs::exists(path, ignored)) {
    const bool is_file = is_gguf_file(path);
    if (!is_file && !fs::is_directory(path, ignored)) {
      fail("{} is a file. Name the model's folder, which holds config.json, or a GGUF file.",
           name_);
    }
    folder_ = is_file ? path.parent_path() : path;
    if (is_file) open_gguf(path.filename().string());
    return;
  }

  const auto on_hub = hub::parse_model_name(model, hub::endpoint_from_environment());
  if (!hub::is_link(model) && (on_hub ? on_hub->repository : name_).ends_with(".gguf")) {
    fail("Cannot find the file {}.", name_);
  }
  if (!on_hub) {
    fail(
        "Cannot find the model \"{}\": it is neither a folder nor a Hugging Face name such as "
        "openai-community/gpt2, nor a link to such a model's page.",
        model);
  }
  name_ = on_hub->to_string();
  if (!on_hub->gguf.empty()) check_stays_inside(name_, on_hub->gguf);
  repository_ = std::make_shared<hub::Repository>(on_hub->repository, on_hub->revision,
                                                  hub::Settings::from_environment());
  if (const auto file = hub::find_gguf(*repository_, *on_hub)) {
    if (!on_hub->gguf.ends_with(".gguf"))
      log::info("{} is the file {}.", name_, text_excerpt(*file));
    open_gguf(*file);
  }
}

std::string ModelFiles::repository() const { return repository_ ? repository_->name() : ""; }

std::string ModelFiles::origin() const {
  if (!repository_ || repository_->commit().empty()) return "";
  return fmt::format("{}@{}{}", repository_->name(), repository_->commit(),
                     is_gguf() ? ":" + gguf_headers()[0].view.file : "");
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

std::vector<std::string> ModelFiles::files_beside_gguf() const {
  if (repository_) return hub::files_beside(*repository_, gguf_headers()[0].view.file);
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder_ / ".", error), end; at != end; at.increment(error)) {
    std::string name = at->path().filename().string();
    if (!name.starts_with('.')) names.push_back(std::move(name));  // macOS leaves ._NAME.gguf.
  }
  return names;
}

gguf::Header ModelFiles::peek_at_gguf_file(const std::string& file) const {
  return open_gguf_part(file, Extent::header);
}

gguf::Header ModelFiles::download_gguf_file(const std::string& file) const {
  return open_gguf_part(file, Extent::whole);
}

ModelFiles ModelFiles::anew() const {
  ModelFiles copy = *this;
  copy.found_ = std::make_shared<std::map<std::string, fs::path>>();
  return copy;
}

gguf::Header ModelFiles::open_gguf_part(const std::string& file, Extent extent) const {
  check_stays_inside(name_, file);
  if (repository_ && extent == Extent::header) {
    if (auto header = peek_at_header(*repository_, file)) return std::move(*header);
  }
  const auto path = first_of({file});
  if (!path) fail("{} needs the file {}, which is not there.", name_, text_excerpt(file));
  gguf::Header header = gguf::read_header(view_on_disk(file, *path));
  if (extent == Extent::whole) gguf::check_whole(header);
  if (repository_) repository_->note_sound_header(file, hash_of_header(header));
  return header;
}

std::optional<FileView> ModelFiles::peek(const std::string& file) const {
  if (repository_ && !repository_->is_offline()) return repository_->peek(file);
  const auto path = find_on_disk(file);
  return path ? std::optional(view_on_disk(file, *path)) : std::nullopt;
}

std::optional<fs::path> ModelFiles::note_found(std::string_view file,
                                               std::optional<fs::path> path) const {
  if (path) found_->emplace(file, *path);
  return path;
}

std::optional<fs::path> ModelFiles::find_on_disk(std::string_view file) const {
  check_stays_inside(name_, file);
  if (repository_) return note_found(file, repository_->find_on_disk(file));
  std::error_code ignored;
  if (!fs::is_regular_file(folder_ / file, ignored)) return std::nullopt;
  return note_found(file, folder_ / file);
}

// Any of the files will do, so one that is on disk comes before one that must be downloaded.
std::optional<fs::path> ModelFiles::first_of(std::initializer_list<std::string_view> files) const {
  for (const std::string_view file : files) {
    if (auto path = find_on_disk(file)) return path;
  }
  const auto file = repository_ ? repository_->download_first_of(files) : std::nullopt;
  return file ? find_on_disk(*file) : std::nullopt;
}

std::optional<fs::path> ModelFiles::find_optional(std::string_view file) const {
  auto path = find_on_disk(file);
  return path || !repository_ ? path : note_found(file, repository_->download_optional(file));
}

fs::path ModelFiles::tokenizer_folder() const {
  if (!repository_) return folder_;
  const auto vocabulary =
      first_of({"tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model", "tiktoken.model",
                "sentencepiece.bpe.model", "tokenizer.gguf", "rwkv_vocab_v20230424.txt",
                "tokenizer_model", "qwen.tiktoken"});
  if (!vocabulary) {
    fail(
        "{0} has no tokenizer.json, nor a vocab.json or a tokenizer.model in its place. If it has "
        "GGUF files, name one, as in {0}:Q4_K_M.",
        name_);
  }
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
