#include "formats/generation_config.h"

#include <algorithm>
#include <limits>

#include "formats/packed/scheme.h"

namespace plait::formats {
namespace {

constexpr double kMaxId = std::numeric_limits<TokenId>::max();

// Some files write -1 for a token that the model lacks.
std::vector<TokenId> token_ids(const Config& config, std::string_view key) {
  std::vector<TokenId> ids = config.integers(key, {-1, kMaxId});
  std::erase(ids, -1);
  return ids;
}

void add_token_ids(const Config& config, GenerationConfig& result) {
  for (const TokenId id : token_ids(config, "eos_token_id")) result.end_ids.push_back(id);
  if (const auto ids = token_ids(config, "bos_token_id"); !ids.empty()) result.begin_id = ids[0];
}

std::optional<Config> find_settings(const ModelFiles& files, const Config& model_config) {
  if (files.is_gguf() || model_config.has(packed::kMlcQuantization))
    return model_config.section("generation_config");
  const auto path = files.find_optional("generation_config.json");
  return path ? std::optional(Config::read(*path)) : std::nullopt;
}

}  // namespace

GenerationConfig read_generation_config(const ModelFiles& files, const Config& model_config) {
  GenerationConfig result;
  add_token_ids(model_config, result);
  if (const auto settings = find_settings(files, model_config)) {
    const Config& config = *settings;
    const auto setting = [&](std::string_view key, Config::Range range) -> std::optional<float> {
      if (!config.has(key)) return std::nullopt;
      return static_cast<float>(config.number(key, range));
    };
    add_token_ids(config, result);
    result.temperature = setting("temperature", {0, 100});
    result.top_p = setting("top_p", {0, 1});
    result.min_p = setting("min_p", {0, 1});
    result.repetition_penalty = setting("repetition_penalty", {0.01, 100});
    if (config.has("top_k")) result.top_k = std::max(0, config.integer("top_k", {-1, kMaxId}));
  }
  std::ranges::sort(result.end_ids);
  result.end_ids.erase(std::unique(result.end_ids.begin(), result.end_ids.end()),
                       result.end_ids.end());
  return result;
}

}  // namespace plait::formats
