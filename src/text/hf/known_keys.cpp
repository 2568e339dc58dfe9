#include "text/hf/known_keys.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "base/ignored_names.h"
#include "text/hf/fields.h"

namespace plait::text::hf {
namespace {

// A `*` stands for any text.
// clang-format off
constexpr std::string_view kKnownConfigKeys[] = {
    // plait follows these.
    "*_token", "added_tokens_decoder", "additional_special_tokens", "extra_special_tokens",
    "model_specific_special_tokens", "tokenizer_class", "chat_template", "add_prefix_space",
    "legacy", "do_lower_case", "strip_accents", "tokenize_chinese_chars", "fix_mistral_regex",
    "split_special_tokens",
    // These concern padding, truncation and what a call returns beside the ids.
    "model_max_length", "max_len", "max_length", "max_seq_length", "pad*", "truncation*", "stride",
    "model_input_names", "return_*", "trim_offsets", "add_special_tokens",
    // transformers 5 saves these, but its BPE and WordPiece tokenizers do not use them.
    "clean_up_tokenization_spaces", "spaces_between_special_tokens", "do_basic_tokenize",
    "never_split", "errors", "sp_model_kwargs", "use_default_system_prompt", "keep_accents",
    "remove_space", "vocab_size", "*_token_id", "*_token_ids", "suffix_first",
    // Older versions saved these, or a model's authors did, and no tokenizer class reads them.
    "pretokenize_regex", "spaces_for_interleaved_special_tokens", "max_model_input_sizes",
    "max_len_*", "max_position_embeddings", "model_type", "tokenizer_name", "tokenizer_type",
    "tokenizer_padding_side", "add_generation_prompt", "model_revision", "is_fast",
    // These are for the classes that come with InternLM and ChatGLM.
    "decode_with_prefix_space", "encode_special_tokens",
    // These describe other parts of a model, or are for other programs.
    "processor_class", "image_*", "video_*", "audio_*", "*_pixels", "response_schema",
    "response_template", "chat_template_*", "tool_parser_type", "unsloth_*", "*_version",
    // from_pretrained() saves the arguments that it was given.
    "_*", "*_file", "*_files", "*_dir", "name_or_path", "auto_map", "backend", "is_local",
    "local_files_only", "trust_remote_code", "from_slow", "from_tiktoken", "from_pt", "use_fast",
    "fast", "revision", "subfolder", "token", "force_download", "resume_download", "device",
    "device_map", "dtype", "torch_dtype", "load_in_*", "quantization_config", "attn_implementation",
    "low_cpu_mem_usage", "use_cache", "use_safetensors", "verbose",
};
// clang-format on

// The members of tokenizer.json's root, its added tokens, its model and the parts of its pipeline.
// clang-format off
constexpr std::string_view kKnownPipelineKeys[] = {
    // plait follows these, or refuses the values that it cannot follow.
    "added_tokens", "normalizer", "pre_tokenizer", "post_processor", "decoder", "model", "type",
    "normalizers", "pretokenizers", "processors", "decoders", "content", "special", "normalized",
    "single_word", "lstrip", "rstrip", "vocab", "merges", "dropout", "unk_token", "fuse_unk",
    "byte_fallback", "ignore_merges", "continuing_subword_prefix", "end_of_word_suffix",
    "max_input_chars_per_word", "clean_text", "handle_chinese_chars", "strip_accents", "lowercase",
    "prepend", "pattern", "strip_left", "strip_right", "add_prefix_space", "use_regex",
    "replacement", "prepend_scheme", "split", "behavior", "invert", "individual_digits", "single",
    "special_tokens", "cls", "sep", "prefix", "cleanup", "start", "stop", "byte_level",
    "piece_normalizer", "whitespace_match", "unk_id", "precompiled_charsmap", "pair",
    // These change nothing in the ids of one whole text.
    "version", "truncation", "padding", "id", "trim_offsets", "str_rep", "control",
};
// clang-format on

void refuse_unknown_keys(const Json& object, std::span<const std::string_view> known) {
  if (!object.is_object()) return;
  for (const auto& entry : object.items()) {
    const std::string_view key = entry.key();
    const auto matches = [&](std::string_view name) { return matches_wildcard(name, key); };
    if (entry.value().empty() || std::ranges::any_of(known, matches) || is_ignored_by_user(key))
      continue;
    fail(
        "{0:.80} is {1:.80}, a setting that plait does not follow. To run without it, set "
        "PLAIT_IGNORE to {0:.80}",
        dump_json(Json(key)), dump_json(entry.value()));
  }
}

}  // namespace

void refuse_unknown_config_keys(const Json& tokenizer_config) {
  refuse_unknown_keys(tokenizer_config, kKnownConfigKeys);
}

void refuse_unknown_pipeline_keys(const Json& tokenizer_json) {
  refuse_unknown_keys(tokenizer_json, kKnownPipelineKeys);
  for (const char* key :
       {"model", "normalizer", "piece_normalizer", "pre_tokenizer", "post_processor", "decoder"}) {
    if (const Json& part = member(tokenizer_json, key); part.is_object()) {
      refuse_unknown_pipeline_keys(part);
    }
  }
  for (const char* key :
       {"added_tokens", "normalizers", "pretokenizers", "processors", "decoders"}) {
    for (const Json& part : member(tokenizer_json, key)) refuse_unknown_pipeline_keys(part);
  }
}

}  // namespace plait::text::hf
