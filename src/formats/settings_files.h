// The names of the files, besides weights, that can decide what a model answers.
#pragma once
#include <array>
#include <string_view>

namespace plait::formats {

inline constexpr auto kSettingsFiles = std::to_array<std::string_view>({
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer.gguf",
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
});

inline bool is_chat_template_file(std::string_view name) {
  return name.find("chat_template") != std::string_view::npos;
}

}  // namespace plait::formats
