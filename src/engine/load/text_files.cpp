#include "engine/load/text_files.h"

#include "base/error.h"
#include "base/heap.h"
#include "formats/converted/manifest.h"
#include "formats/gguf/header.h"
#include "text/gguf_vocabulary.h"

namespace plait::engine {
namespace {

namespace gguf = formats::gguf;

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
      .add_space_prefix = flag("tokenizer.ggml.add_space_prefix")};
  if (constexpr auto kKey = "tokenizer.ggml.remove_extra_whitespaces"; metadata.flag(kKey, false)) {
    metadata.unsupported(kKey, "false");
  }
  for (const auto& [theirs, ours] : {std::pair{"bos", "bos_token"},
                                     {"eos", "eos_token"},
                                     {"unknown", "unk_token"},
                                     {"padding", "pad_token"}}) {
    if (const auto id = gguf::find_token_id(header, theirs)) vocabulary.named_ids[ours] = *id;
  }
  return vocabulary;
}

text::Tokenizer tokenizer_within(const gguf::Header& header) {
  const text::GgufVocabulary vocabulary = read_vocabulary(header);
  try {
    return text::Tokenizer(text::make_spec(vocabulary));
  } catch (const Error& error) {
    std::string_view fault = error.what();
    if (fault.ends_with('.')) fault.remove_suffix(1);
    fail("Cannot use the tokenizer in {}: {}.", header.view.name, fault);
  }
}

// A model that was converted from a GGUF file keeps that file's keys.
std::optional<gguf::Header> find_gguf_keys(const formats::ModelFiles& files) {
  if (files.is_gguf()) return files.gguf_headers()[0];
  const std::string file(formats::converted::kVocabularyFile);
  const std::filesystem::path path = files.tokenizer_folder() / file;
  if (std::error_code ignored; !exists(path, ignored)) return std::nullopt;
  return gguf::read_header(formats::view_on_disk(file, path));
}

}  // namespace

text::Tokenizer load_tokenizer(const formats::ModelFiles& files) {
  const auto keys = find_gguf_keys(files);
  if (!keys) return text::Tokenizer::load(files.tokenizer_folder());
  text::Tokenizer tokenizer = tokenizer_within(*keys);
  release_free_memory();
  return tokenizer;
}

std::optional<text::ChatTemplate> find_chat_template(const formats::ModelFiles& files,
                                                     const text::Tokenizer& tokenizer) {
  const text::SpecialTokenTexts& tokens = tokenizer.named_tokens();
  const auto keys = find_gguf_keys(files);
  if (!keys) return text::ChatTemplate::find(files.tokenizer_folder(), tokens);
  const formats::Config& metadata = keys->metadata;
  const auto source = [&](std::string_view key) -> std::optional<std::string> {
    if (!metadata.has(key)) return std::nullopt;
    return metadata.text(key);
  };
  return text::ChatTemplate::find(source("tokenizer.chat_template"),
                                  source("tokenizer.chat_template.tool_use"), tokens);
}

std::vector<TokenId> implied_end_ids(const formats::ModelFiles& files,
                                     const text::Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  if (const auto eos = tokenizer.eos_id()) ids.push_back(*eos);
  if (!find_gguf_keys(files)) return ids;
  // Conversion keeps one of the end ids in generation_config.json. The others are known by sight.
  // In gpt-oss's format, <|end|> only closes the reasoning, and <|call|> ends a reply.
  const char* end = tokenizer.find("<|return|>") ? "<|call|>" : "<|end|>";
  for (const char* spelling : {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>",
                               "<|eom_id|>", end, "<end_of_turn>"}) {
    const auto id = tokenizer.find(spelling);
    if (id && tokenizer.is_special(*id)) ids.push_back(*id);
  }
  return ids;
}

}  // namespace plait::engine
