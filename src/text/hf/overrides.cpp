#include "text/hf/overrides.h"

#include <algorithm>

#include "text/hf/bert_parts.h"
#include "text/hf/fields.h"

namespace plait::text::hf {
namespace {

template <class Kind>
bool is_step(const Step& each) {
  return std::holds_alternative<Kind>(each);
}

void override_byte_level_prefix(bool wanted, const std::string& family, TokenizerSpec& spec) {
  auto& steps = spec.pre_tokenizer;
  std::erase_if(steps, is_step<step::Prepend>);
  if (!wanted) return;
  // Qwen2 splits the text first, so there each word gets the space.
  const auto place =
      family == "qwen2" ? std::ranges::find_if(steps, is_step<step::SpellBytes>) : steps.begin();
  steps.insert(place, step::Prepend{.text = " ", .unless_present = true});
}

void override_metaspace_prefix(bool wanted, bool legacy, TokenizerSpec& spec) {
  if (!wanted) {
    std::erase_if(spec.normalizer, is_step<step::Prepend>);
    std::erase_if(spec.pre_tokenizer, is_step<step::Prepend>);
    spec.decoding.leading_space = Decoding::LeadingSpace::kept;
  } else if (std::ranges::none_of(spec.normalizer, is_step<step::Prepend>) &&
             std::ranges::none_of(spec.pre_tokenizer, is_step<step::Prepend>)) {
    const std::string& symbol = spec.decoding.space_symbol;
    spec.pre_tokenizer = {
        step::Replace{Pattern::literal(" "), symbol},
        step::Prepend{.text = symbol, .unless_present = true, .only_at_start = !legacy}};
    spec.decoding.leading_space = Decoding::LeadingSpace::one_dropped;
  }
}

}  // namespace

void apply_overrides(const Json& tokenizer_config, const std::string& family, TokenizerSpec& spec) {
  if (spec.word_piece && (family == "bert" || family == "distilbert" || family == "electra")) {
    spec.normalizer.clear();
    spec.pre_tokenizer.clear();
    return add_bert_steps(tokenizer_config, spec);
  }
  if (member(tokenizer_config, "add_prefix_space").is_null()) return;
  const bool wanted = flag(tokenizer_config, "add_prefix_space");
  if (spec.decoding.spelled_bytes &&
      (family == "gpt2" || family == "qwen2" || family == "gptneox" || family == "gpt_neox")) {
    override_byte_level_prefix(wanted, family, spec);
  } else if (family == "llama" && !spec.decoding.space_symbol.empty()) {
    override_metaspace_prefix(wanted, flag(tokenizer_config, "legacy"), spec);
  }
}

// Mistral's Tekken vocabularies were converted with another model's pattern before transformers 5.
void fix_mistral_regex(const Json& model_config, TokenizerSpec& spec) {
  constexpr TokenId kMinTekkenTokens = 100'000;
  const std::string type = string_at(model_config, "model_type", "mistral");
  const bool is_mistral =
      type.starts_with("mistral") || type == "ministral" || type == "pixtral" || type == "voxtral";
  const bool is_old = string_at(model_config, "transformers_version", "4").starts_with('4');
  if (is_mistral && is_old && spec.bpe.vocabulary.size() > kMinTekkenTokens &&
      !spec.pre_tokenizer.empty() && is_step<step::Split>(spec.pre_tokenizer[0])) {
    spec.pre_tokenizer[0] = step::Split{Pattern::regex(kTekkenWords)};
  }
}

}  // namespace plait::text::hf
