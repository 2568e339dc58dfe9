#include "engine/load/text_files.h"

#include <cmath>

#include "base/error.h"
#include "base/heap.h"
#include "engine/load/mlc_chat.h"
#include "formats/gguf/generation.h"
#include "formats/gguf/settings.h"
#include "formats/text_files.h"
#include "formats/unread_keys.h"
#include "text/gguf_vocabulary.h"
#include "text/hf/folder.h"

namespace plait::engine {
namespace {

namespace gguf = formats::gguf;
using text::hf::UnknownKeys;

// clang-format off
constexpr formats::HarmlessKey kHarmlessVocabularyKeys[] = {
    // Other functions follow these.
    {"tokenizer.ggml.tokens"}, {"tokenizer.ggml.token_type"}, {"tokenizer.ggml.scores"},
    {"tokenizer.ggml.merges"}, {"tokenizer.ggml.*_token_id"}, {"tokenizer.ggml.eos_token_ids"},
    {"tokenizer.ggml.suppress_tokens"}, {"tokenizer.chat_template*"},
    // llama.cpp does not use these with a BPE or SentencePiece vocabulary, or only to tidy a whole
    // decoded text.
    {"tokenizer.ggml.add_*_token"}, {"tokenizer.ggml.added_tokens"},
    {"tokenizer.ggml.token_type_count"}, {"tokenizer.ggml.precompiled_charsmap"},
    {"tokenizer.ggml.clean_spaces"}, {"tokenizer.huggingface.json"},
    // These are features that plait lacks, at the values that turn them off.
    {"tokenizer.ggml.remove_extra_whitespaces", "false"}, {"tokenizer.ggml.normalizer.*", "false"},
    {"tokenizer.ggml.dna_auto_tags", "false"},
    {"tokenizer.ggml.metaspace.prepend_scheme", R"("never")"},
};
// clang-format on

// Older converters wrote only the name of this template. A blank line ends each turn.
constexpr std::string_view kRwkvWorldName = "rwkv-world";
constexpr std::string_view kRwkvWorldTemplate =
    "{% for message in messages %}"
    "{{ message.role | capitalize }}: {{ message.content | trim }}{{ '\\n\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}";

void refuse_unread_vocabulary_keys(const gguf::Header& header) {
  header.metadata.for_each_unread([&](const formats::Config::UnreadKey& key) {
    if (!key.path.starts_with("tokenizer.") || is_harmless(key, kHarmlessVocabularyKeys)) return;
    gguf::refuse_key(header, key.path, key.value);
  });
}

text::GgufVocabulary read_vocabulary(const gguf::Header& header) {
  const formats::Config& metadata = header.metadata;
  const auto flag = [&](std::string_view key) -> std::optional<bool> {
    if (!metadata.has(key)) return std::nullopt;
    return metadata.flag(key, false);
  };
  text::GgufVocabulary vocabulary{
      .architecture = metadata.text("general.architecture", ""),
      .model = metadata.text("tokenizer.ggml.model"),
      .pre = metadata.text("tokenizer.ggml.pre", ""),
      .tokens = gguf::read_texts(header, "tokenizer.ggml.tokens"),
      .token_types = gguf::read_numbers(header, "tokenizer.ggml.token_type"),
      .scores = gguf::read_numbers(header, "tokenizer.ggml.scores"),
      .merges = gguf::read_texts(header, "tokenizer.ggml.merges"),
      .add_bos_token = flag("tokenizer.ggml.add_bos_token"),
      .add_eos_token = flag("tokenizer.ggml.add_eos_token"),
      .add_space_prefix = flag("tokenizer.ggml.add_space_prefix"),
      .nfc = flag("tokenizer.ggml.normalizer.nfc")};
  if (vocabulary.model == "bert") {
    vocabulary.lowercase = flag("tokenizer.ggml.normalizer.lowercase");
    vocabulary.strip_accents = flag("tokenizer.ggml.normalizer.strip_accents");
  }
  if (vocabulary.model == "t5") {
    for (const float byte : gguf::read_numbers(header, "tokenizer.ggml.precompiled_charsmap")) {
      vocabulary.character_map += static_cast<char>(std::abs(byte) < 256 ? int(byte) : 0);
    }
    // XLM-RoBERTa's tokenizer splits at white space whatever these say.
    metadata.ignore("tokenizer.ggml.remove_extra_whitespaces");
    metadata.ignore("tokenizer.ggml.metaspace.prepend_scheme");
  }
  for (const auto& [theirs, ours] : {std::pair{"cls", "cls_token"}, {"seperator", "sep_token"}}) {
    const auto id = vocabulary.is_of_encoder() ? gguf::find_token_id(header, theirs) : std::nullopt;
    if (id) vocabulary.named_ids[ours] = *id;
  }
  // For SentencePiece, llama.cpp goes by add_space_prefix alone.
  if (vocabulary.model == "llama") metadata.ignore("tokenizer.ggml.metaspace.prepend_scheme");
  for (const auto& [theirs, ours] : {std::pair{"bos", "bos_token"},
                                     {"eos", "eos_token"},
                                     {"unknown", "unk_token"},
                                     {"padding", "pad_token"}}) {
    if (const auto id = gguf::find_token_id(header, theirs)) vocabulary.named_ids[ours] = *id;
  }
  return vocabulary;
}

text::Tokenizer tokenizer_within(const gguf::Header& header, UnknownKeys unknown) {
  const text::GgufVocabulary vocabulary = read_vocabulary(header);
  std::optional<text::Tokenizer> tokenizer;
  try {
    tokenizer.emplace(text::make_spec(vocabulary));
  } catch (const Error& error) {
    std::string_view fault = error.what();
    if (fault.ends_with('.')) fault.remove_suffix(1);
    fail("Cannot use the tokenizer in {}: {}.", header.view.name, fault);
  }
  if (unknown == UnknownKeys::refused) refuse_unread_vocabulary_keys(header);
  return *tokenizer;
}

// This reads no more of the config, because a model that cannot run can still tokenize.
std::string model_type_of(const formats::ModelFiles& files) {
  auto path = files.find_on_disk("mlc-chat-config.json");
  if (!path) path = files.find_optional("config.json");
  if (!path) path = files.find_optional("mlc-chat-config.json");
  if (!path) return "";
  const formats::Config config = formats::Config::read(*path);
  return config.section("text_config").value_or(config).text("model_type", "");
}

text::Tokenizer tokenizer_in(const formats::ModelFiles& files, bool lowercase,
                             const std::string& model_type) {
  const std::filesystem::path folder = files.tokenizer_folder();
  // A converted folder of format 1 keeps the tokens that it has always given.
  text::TokenizerSpec spec =
      formats::keeps_unknown_keys(folder)
          ? text::hf::read_tokenizer_folder(folder, UnknownKeys::ignored)
          : text::hf::read_tokenizer_folder(folder, UnknownKeys::refused, model_type);
  if (lowercase) {
    spec.normalizer.insert(spec.normalizer.begin(), text::step::NormalizeBert{.lowercase = true});
  }
  text::Tokenizer tokenizer(std::move(spec));
  release_free_memory();
  return tokenizer;
}

}  // namespace

text::Tokenizer load_tokenizer(const formats::ModelFiles& files, bool lowercase) {
  auto header = gguf::find_metadata(files);
  // A folder that was converted from a GGUF file and an adapter has the adapter's files too.
  if (header && !files.is_gguf() && formats::has_tokenizer_files(files)) header.reset();
  if (!header) return tokenizer_in(files, lowercase, model_type_of(files));
  const bool keeps = !files.is_gguf() && formats::keeps_unknown_keys(files.tokenizer_folder());
  text::Tokenizer tokenizer =
      tokenizer_within(*header, keeps ? UnknownKeys::ignored : UnknownKeys::refused);
  release_free_memory();
  return tokenizer;
}

std::optional<text::ChatTemplate> find_chat_template(const formats::ModelFiles& files,
                                                     const text::Tokenizer& tokenizer) {
  const text::SpecialTokenTexts& tokens = tokenizer.named_tokens();
  if (!files.is_gguf()) {
    if (auto found = text::ChatTemplate::find(files.tokenizer_folder(), tokens)) return found;
  }
  const auto header = gguf::find_metadata(files);
  if (!header) return std::nullopt;
  const auto source = [&](std::string_view key) -> std::optional<std::string> {
    if (!header->metadata.has(key)) return std::nullopt;
    const std::string text = header->metadata.text(key);
    return text == kRwkvWorldName ? std::string(kRwkvWorldTemplate) : text;
  };
  return text::ChatTemplate::find(source("tokenizer.chat_template"),
                                  source("tokenizer.chat_template.tool_use"), tokens);
}

std::vector<TokenId> implied_end_ids(const formats::ModelFiles& files,
                                     const text::Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  if (gguf::find_metadata(files)) ids = text::gguf_end_ids(tokenizer);
  if (const auto eos = tokenizer.eos_id()) ids.push_back(*eos);
  return ids;
}

text::Tokenizer served_tokenizer(const ModelSpec& model, const EngineConfig& config) {
  const bool lowercase = model.embedding && model.embedding->lowercase;
  if (!config.lora.empty()) {
    const formats::ModelFiles adapter(config.lora);
    if (formats::has_tokenizer_files(adapter)) {
      return tokenizer_in(adapter, lowercase, model.config.text("model_type", ""));
    }
  }
  return load_tokenizer(model.files, lowercase);
}

std::optional<text::ChatTemplate> served_chat_template(const ModelSpec& model,
                                                       const EngineConfig& config,
                                                       const text::Tokenizer& tokenizer) {
  if (!config.lora.empty()) {
    if (const auto folder = formats::find_template_folder(formats::ModelFiles(config.lora))) {
      return text::ChatTemplate::find(*folder, tokenizer.named_tokens());
    }
  }
  auto found = find_chat_template(model.files, tokenizer);
  return found ? found : find_mlc_chat_template(model, tokenizer);
}

GenerationDefaults served_defaults(const ModelSpec& model, const EngineConfig& config,
                                   const text::Tokenizer& tokenizer) {
  formats::GenerationConfig generation = formats::read_generation_config(
      model.files, model.config, model.embedding ? "none" : config.generation_config);
  for (const TokenId id : implied_end_ids(model.files, tokenizer)) generation.end_ids.push_back(id);
  add_mlc_stops(model, generation);
  return make_generation_defaults(std::move(generation), tokenizer);
}

}  // namespace plait::engine
