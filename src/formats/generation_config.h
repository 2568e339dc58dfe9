// How a model's authors want it to be sampled and stopped: generation_config.json, and what stands
// for it in config.json, GGUF files and MLC folders.
#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "base/types.h"
#include "formats/config.h"

namespace plait::formats {

// Members have the names and meanings of transformers' GenerationConfig, and all are in range. Ids
// are not negative, but may lie past the vocabulary.
struct GenerationConfig {
  std::vector<TokenId> end_ids;
  // Ids from a source that is often stale. Only those of special tokens should end a reply.
  std::vector<TokenId> doubtful_end_ids;
  std::vector<std::string> stop_strings;

  // Defaults for requests that leave them out.
  std::optional<float> temperature;  // It is 0 if do_sample is false.
  std::optional<float> top_p;
  std::optional<int> top_k;  // At 0 there is no limit.
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> max_new_tokens;
  std::optional<int> max_length;  // This counts the prompt too.

  // Settings that hold for every request.
  std::optional<int> penalty_last_n;  // llama.cpp's window for the penalties, if any.
  float typical_p = 1;
  float epsilon_cutoff = 0;
  float eta_cutoff = 0;
  int no_repeat_ngram_size = 0;
  int min_new_tokens = 0;
  int min_length = 0;
  std::vector<TokenId> suppress_tokens;
  std::vector<TokenId> begin_suppress_tokens;
  std::vector<std::vector<TokenId>> bad_words_ids;                    // No sequence is empty.
  std::vector<std::pair<std::vector<TokenId>, float>> sequence_bias;  // No sequence is empty.
};

// `choice` is the value of --generation-config: "auto", "none" or a path. The model's end ids hold
// whatever it is. Throws an Error that names any setting that plait does not follow.
GenerationConfig read_generation_config(const ModelFiles& files, const Config& model_config,
                                        const std::string& choice = "auto");

// Returns the file that a path in --generation-config stands for, or throws a UsageError.
std::filesystem::path find_given_generation_config(const std::filesystem::path& given);

// Whether read_generation_config() accounts for this key of config.json.
bool is_generation_key(std::string_view key);

// The model's own settings, unchecked, as the content of a generation_config.json.
Json own_generation_settings(const ModelFiles& files, const Config& model_config);

}  // namespace plait::formats
