#include "engine/load/generation_defaults.h"

#include <fmt/core.h>
#include <algorithm>
#include <random>

#include "engine/request_defaults.h"

namespace plait::engine {
namespace {

std::uint64_t random_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

void add_stops(const formats::GenerationConfig& file, const text::Tokenizer& tokenizer,
               GenerationDefaults& defaults) {
  const auto is_special = [&](TokenId id) {
    return id >= 0 && id < tokenizer.size() && tokenizer.is_special(id);
  };
  std::vector<TokenId>& ids = defaults.end_ids;
  ids = file.end_ids;
  std::ranges::copy_if(file.doubtful_end_ids, std::back_inserter(ids), is_special);
  for (const std::string& stop : file.stop_strings) {
    // A special token adds no text for a stop string to match.
    if (const auto id = tokenizer.find(stop); id && is_special(*id)) {
      ids.push_back(*id);
    } else {
      defaults.stop.push_back(stop);
    }
  }
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

}  // namespace

sampling::Settings GenerationDefaults::sampling_for(const GenerationConfig& request) const {
  sampling::Settings settings = sampling;
  settings.logit_bias = {request.logit_bias.begin(), request.logit_bias.end()};
  settings.repetition_penalty = request.repetition_penalty.value_or(sampling.repetition_penalty);
  if (request.presence_penalty != 0 || request.presence_penalty_is_set) {
    settings.presence_penalty = request.presence_penalty;
  }
  if (request.frequency_penalty != 0 || request.frequency_penalty_is_set) {
    settings.frequency_penalty = request.frequency_penalty;
  }
  settings.temperature = request.temperature.value_or(sampling.temperature);
  settings.top_k = std::max(0, request.top_k.value_or(sampling.top_k));
  settings.top_p = request.top_p.value_or(sampling.top_p);
  settings.min_p = request.min_p.value_or(sampling.min_p);
  if (request.min_tokens && (request.min_tokens > 0 || sampling.rules)) {
    sampling::TokenRules rules =
        sampling.rules ? *sampling.rules : sampling::TokenRules{.end_ids = end_ids};
    rules.min_new_tokens = *request.min_tokens;
    rules.stop_ids = request.stop_token_ids;
    settings.rules = std::make_shared<const sampling::TokenRules>(std::move(rules));
  }
  settings.seed = request.seed ? *request.seed : random_seed();
  return settings;
}

std::optional<int> GenerationDefaults::max_tokens_for(const GenerationConfig& request,
                                                      int prompt_tokens) const {
  if (request.max_tokens == -1) return std::nullopt;
  if (request.max_tokens) return request.max_tokens;
  if (max_new_tokens) return max_new_tokens;
  // A prompt that is already past max_length fits the context, so it still deserves an answer.
  if (max_length && *max_length > prompt_tokens) return *max_length - prompt_tokens;
  return std::nullopt;
}

GenerationDefaults make_generation_defaults(formats::GenerationConfig file,
                                            const text::Tokenizer& tokenizer) {
  GenerationDefaults defaults{
      .sampling = {.repetition_penalty = file.repetition_penalty.value_or(1),
                   .presence_penalty = file.presence_penalty.value_or(0),
                   .frequency_penalty = file.frequency_penalty.value_or(0),
                   .temperature = file.temperature.value_or(1),
                   .top_k = file.top_k.value_or(0),
                   .top_p = file.top_p.value_or(1),
                   .min_p = file.min_p.value_or(0),
                   .typical_p = file.typical_p,
                   .epsilon_cutoff = file.epsilon_cutoff,
                   .eta_cutoff = file.eta_cutoff},
      .max_new_tokens = file.max_new_tokens,
      .max_length = file.max_length};
  if (file.penalty_last_n) defaults.sampling.penalty_last_n = *file.penalty_last_n;
  add_stops(file, tokenizer, defaults);

  sampling::TokenRules rules{.suppress_tokens = std::move(file.suppress_tokens),
                             .begin_suppress_tokens = std::move(file.begin_suppress_tokens),
                             .bad_words_ids = std::move(file.bad_words_ids),
                             .sequence_bias = std::move(file.sequence_bias),
                             .no_repeat_ngram_size = file.no_repeat_ngram_size,
                             .min_new_tokens = file.min_new_tokens,
                             .min_length = file.min_length,
                             .end_ids = defaults.end_ids};
  if (!rules.empty()) {
    defaults.sampling.rules = std::make_shared<const sampling::TokenRules>(std::move(rules));
  }
  return defaults;
}

void apply_request_defaults(const RequestDefaults& given, const text::ChatTemplate* chat_template,
                            GenerationDefaults& defaults) {
  sampling::Settings& sampling = defaults.sampling;
  sampling.temperature = given.temperature.value_or(sampling.temperature);
  sampling.top_p = given.top_p.value_or(sampling.top_p);
  sampling.top_k = given.top_k.value_or(sampling.top_k);
  sampling.min_p = given.min_p.value_or(sampling.min_p);
  sampling.repetition_penalty = given.repetition_penalty.value_or(sampling.repetition_penalty);
  sampling.presence_penalty = given.presence_penalty.value_or(sampling.presence_penalty);
  sampling.frequency_penalty = given.frequency_penalty.value_or(sampling.frequency_penalty);
  if (given.max_tokens) {
    defaults.max_length.reset();
    defaults.max_new_tokens = given.max_tokens == -1 ? std::nullopt : given.max_tokens;
  }
  defaults.thinking_token_budget = given.thinking_token_budget.value_or(-1);
  defaults.template_kwargs_json = given.template_kwargs_json;
  if (!given.enable_thinking || chat_template == nullptr) return;

  // Most templates have one of two names for the switch. Without one, thinking is closed at once.
  const bool has_usual_switch = chat_template->mentions("enable_thinking");
  defaults.template_kwargs_json = with_default_kwargs(
      fmt::format(R"({{"{}": {}}})", has_usual_switch ? "enable_thinking" : "thinking",
                  *given.enable_thinking),
      given.template_kwargs_json);
  if (!has_usual_switch && !*given.enable_thinking) defaults.thinking_token_budget = 0;
}

}  // namespace plait::engine
