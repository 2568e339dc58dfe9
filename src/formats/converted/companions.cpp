// The files of a converted model besides its weights, whatever kind of files it came from.
#include <cstring>

#include "base/file.h"
#include "base/json.h"
#include "formats/converted/writer.h"
#include "formats/generation_config.h"
#include "formats/gguf/header.h"

namespace plait::formats::converted {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kCopiedFiles[] = {
    "tokenizer.json",
    "tokenizer.model",
    kVocabularyFile,
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/tool_use.jinja",
    "mlc-chat-config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
};

void write_json(const fs::path& path, const Json& value) {
  write_file(path, value.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

Json sampling_settings(const GenerationConfig& defaults) {
  Json settings = {{"eos_token_id", defaults.end_ids}};
  const auto add = [&](const char* key, const auto& value) {
    if (value) settings[key] = *value;
  };
  add("bos_token_id", defaults.begin_id);
  add("temperature", defaults.temperature);
  add("top_p", defaults.top_p);
  add("top_k", defaults.top_k);
  add("min_p", defaults.min_p);
  add("repetition_penalty", defaults.repetition_penalty);
  return settings;
}

// The file's keys alone: a GGUF file with no tensors.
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

}  // namespace

void write_companions(const fs::path& folder, const ModelFiles& files, const Config& config) {
  if (files.is_gguf()) {
    write_file(folder / kVocabularyFile, without_tensors(files.gguf_headers()[0]));
  } else {
    const fs::path original = files.tokenizer_folder();
    for (const std::string_view file : kCopiedFiles)
      copy_if_present(original / file, folder / file);
  }
  write_json(folder / "generation_config.json",
             sampling_settings(read_generation_config(files, config)));
  Json settings = config.to_json();
  settings.erase("text_config");  // Its keys are at the top now.
  settings[std::string(kConfigMark)] = true;
  write_json(folder / "config.json", settings);  // Last: without it, a folder is no model.
}

}  // namespace plait::formats::converted
