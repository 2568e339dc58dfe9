#include "formats/text_files.h"

#include <algorithm>

#include "formats/config.h"

namespace plait::formats {

bool has_tokenizer_files(const ModelFiles& files) {
  constexpr const char* kFiles[] = {"tokenizer.json", "tokenizer.model", "vocab.json",
                                    "vocab.txt",      "tiktoken.model",  "sentencepiece.bpe.model",
                                    "qwen.tiktoken"};
  return std::ranges::any_of(
      kFiles, [&](const char* file) { return files.find_optional(file).has_value(); });
}

std::optional<std::filesystem::path> find_template_folder(const ModelFiles& files) {
  if (const auto path = files.find_optional("chat_template.jinja")) {
    files.find_optional("additional_chat_templates/tool_use.jinja");  // This downloads it.
    return path->parent_path();
  }
  if (const auto path = files.find_optional("chat_template.json")) return path->parent_path();
  const auto path = files.find_optional("tokenizer_config.json");
  if (path && Config::read(*path).has("chat_template")) return path->parent_path();
  return std::nullopt;
}

}  // namespace plait::formats
