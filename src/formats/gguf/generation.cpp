#include "formats/gguf/generation.h"

#include "base/json.h"
#include "formats/converted/manifest.h"

namespace plait::formats::gguf {

std::optional<Header> find_metadata(const ModelFiles& files) {
  if (files.is_gguf()) return files.gguf_headers()[0];
  const std::string file(converted::kVocabularyFile);
  const std::filesystem::path path = files.tokenizer_folder() / file;
  if (std::error_code ignored; !exists(path, ignored)) return std::nullopt;
  return read_header(view_on_disk(file, path));
}

Json generation_settings(const Header& header) {
  Json settings = Json::object();
  // The second list is Ollama's.
  for (const auto& [key, name] : {std::pair{"tokenizer.ggml.suppress_tokens", "suppress_tokens"},
                                  {"tokenizer.ggml.eos_token_ids", "eos_token_id"}}) {
    for (const float id : read_numbers(header, key)) {
      if (id >= 0) settings[name].push_back(id);
    }
  }
  for (const char* role : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto id = find_token_id(header, role)) settings["eos_token_id"].push_back(*id);
  }

  constexpr std::string_view kPrefix = "general.sampling.";
  const Json metadata = header.metadata.to_json();
  for (const std::string& key : header.keys) {
    if (!key.starts_with(kPrefix)) continue;
    const std::string name = key.substr(kPrefix.size());
    settings[name == "temp"             ? "temperature"
             : name == "penalty_repeat" ? "repetition_penalty"
                                        : name] = metadata[key];
  }
  // llama.cpp takes any temperature below 0 for greedy.
  if (const auto found = settings.find("temperature");
      found != settings.end() && found->is_number() && *found < 0) {
    *found = 0;
  }
  return settings;
}

}  // namespace plait::formats::gguf
