// The names of the files, besides weights, that can decide what a model answers.
#pragma once
#include <algorithm>
#include <array>
#include <string_view>

namespace plait::formats {

inline constexpr auto kTokenizerFiles = std::to_array<std::string_view>(
    {"tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt", "merges.txt", "tiktoken.model",
     "sentencepiece.bpe.model", "tokenizer_config.json", "special_tokens_map.json",
     "added_tokens.json", "rwkv_vocab_v20230424.txt", "tokenizer_model", "qwen.tiktoken"});

inline constexpr auto kTemplateFiles = std::to_array<std::string_view>(
    {"chat_template.jinja", "chat_template.json", "additional_chat_templates/tool_use.jinja"});

inline constexpr auto kOtherSettingsFiles = std::to_array<std::string_view>(
    {"tokenizer.gguf", "mlc-chat-config.json", "modules.json", "1_Pooling/config.json",
     "sentence_bert_config.json", "config_sentence_transformers.json"});

// These decide only what a vision tower sees.
inline constexpr auto kProcessorFiles =
    std::to_array<std::string_view>({"preprocessor_config.json", "processor_config.json"});

// These are all that decide about a text: the first three lists, and the two configs.
inline constexpr auto kSettingsFiles = [] {
  constexpr size_t kCount =
      2 + kTokenizerFiles.size() + kTemplateFiles.size() + kOtherSettingsFiles.size();
  std::array<std::string_view, kCount> all = {"config.json", "generation_config.json"};
  auto end = std::copy(kTokenizerFiles.begin(), kTokenizerFiles.end(), all.begin() + 2);
  end = std::copy(kTemplateFiles.begin(), kTemplateFiles.end(), end);
  std::copy(kOtherSettingsFiles.begin(), kOtherSettingsFiles.end(), end);
  return all;
}();

}  // namespace plait::formats
