// The files of a converted model besides its weights, whatever kind of files it came from.
#include <cstring>

#include "base/file.h"
#include "base/json.h"
#include "formats/converted/writer.h"
#include "formats/generation_config.h"
#include "formats/gguf/header.h"
#include "formats/settings_files.h"
#include "formats/text_files.h"

namespace plait::formats::converted {
namespace fs = std::filesystem;
namespace {

void write_json(const fs::path& path, const Json& value) {
  write_file(path, value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

// Gives a GGUF file that has the header's keys and no tensors.
std::string without_tensors(const gguf::Header& header) {
  constexpr int kTensorCountOffset = 8;
  std::string bytes(header.keys_end, '\0');
  header.view.read_at(0, std::as_writable_bytes(std::span(bytes)));
  std::memset(&bytes[kTensorCountOffset], 0, sizeof(std::uint64_t));
  return bytes;
}

void copy_if_present(const fs::path& from, const fs::path& to) {
  std::error_code ignored;
  if (!fs::is_regular_file(from, ignored)) return;
  fs::create_directories(to.parent_path(), ignored);
  write_file(to, read_file(from));
}

void replace_files(std::span<const std::string_view> names, const fs::path& from,
                   const fs::path& to) {
  for (const std::string_view name : names) {
    std::error_code ignored;
    fs::remove(to / name, ignored);
    copy_if_present(from / name, to / name);
  }
}

// A template within tokenizer_config.json gets a file of its own, unless there is one already.
void extract_template(const fs::path& from, const fs::path& to) {
  const fs::path config = from / "tokenizer_config.json";
  if (!exists(config) || exists(to / kTemplateFiles[0]) || exists(to / kTemplateFiles[1])) return;
  const Json source = Config::read(config).to_json()["chat_template"];
  if (!source.is_null()) write_json(to / "chat_template.json", {{"chat_template", source}});
}

// The adapter's tokenizer and template each replace the model's, as they do with --lora.
void copy_text_files_of_adapter(const ModelFiles& adapter, const fs::path& folder) {
  extract_template(folder, folder);
  if (has_tokenizer_files(adapter))
    replace_files(kTokenizerFiles, adapter.tokenizer_folder(), folder);
  if (const auto source = find_template_folder(adapter)) {
    replace_files(kTemplateFiles, *source, folder);
    extract_template(*source, folder);
  }
}

}  // namespace

void write_companions(const fs::path& folder, const ModelFiles& files, const Config& config,
                      const ModelFiles* adapter, const TowerFiles* tower) {
  if (files.is_gguf()) {
    write_file(folder / kVocabularyFile, without_tensors(files.gguf_headers()[0]));
  } else {
    const fs::path original = files.tokenizer_folder();
    // Finding a cached download checks it.
    for (const std::string_view name : kSettingsFiles) files.find_on_disk(name);
    replace_files(kTokenizerFiles, original, folder);
    replace_files(kTemplateFiles, original, folder);
    replace_files(kOtherSettingsFiles, original, folder);
    // The modules of sentence-transformers have folders of their own.
    for (const auto& [name, path] : files.found()) {
      if (name.ends_with("/config.json")) copy_if_present(path, folder / name);
    }
  }
  if (adapter) copy_text_files_of_adapter(*adapter, folder);
  write_json(folder / "generation_config.json", own_generation_settings(files, config));
  Json settings = config.to_json();
  settings.erase("text_config");  // Its keys are at the top now.
  settings.erase(kTowerSection);
  if (tower) {
    settings[kTowerSection] = tower->config.to_json();
    settings[kTowerSection].erase("text_config");
    if (const auto original = tower->find_processor_folder()) {
      replace_files(kProcessorFiles, *original, folder);
    }
  }
  settings[std::string(kConfigMark)] = true;
  write_json(folder / "config.json", settings);
}

}  // namespace plait::formats::converted
