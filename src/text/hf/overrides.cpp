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

// For these models AutoTokenizer disregards a tokenizer_class of LlamaTokenizer.
constexpr std::string_view kTypesWithoutLlamaClass[] = {
    "granite", "ministral", "mistral", "mixtral", "olmo2", "phi3", "qwen2"};

}  // namespace

void apply_overrides(const Json& tokenizer_config, const std::string& family, TokenizerSpec& spec) {
  // Other classes keep a pair's token types from the model, unless the file asks for them.
  const Json& inputs = list_at(tokenizer_config, "model_input_names");
  const bool gives_types = inputs.is_null()
                               ? family == "bert" || family == "electra" || family == "nomic_bert"
                               : std::count(inputs.begin(), inputs.end(), "token_type_ids") > 0;
  if (spec.pair && !gives_types) spec.pair->second_type_from.reset();
  if (spec.unigram && family == "xlmroberta") {
    return use_xlm_roberta_steps(flag(tokenizer_config, "add_prefix_space", true), spec);
  }
  if (spec.word_piece &&
      (family == "bert" || family == "distilbert" || family == "electra" || family == "mpnet")) {
    spec.normalizer.clear();
    spec.pre_tokenizer.clear();
    return add_bert_steps(tokenizer_config, spec);
  }
  if (member(tokenizer_config, "add_prefix_space").is_null()) return;
  const bool wanted = flag(tokenizer_config, "add_prefix_space");
  if (spec.decoding.spelled_bytes &&
      (family == "gpt2" || family == "qwen2" || family == "gptneox" || family == "gpt_neox" ||
       family == "roberta")) {
    override_byte_level_prefix(wanted, family, spec);
  }
}

void apply_llama_class(const Json& tokenizer_config, const std::string& model_type,
                       TokenizerSpec& spec) {
  const std::string name = string_at(tokenizer_config, "tokenizer_class", "");
  const std::string& symbol = spec.decoding.space_symbol;  // A byte-level vocabulary has none.
  if ((name != "LlamaTokenizer" && name != "LlamaTokenizerFast") || symbol.empty() ||
      std::ranges::count(kTypesWithoutLlamaClass, model_type) > 0) {
    return;
  }
  // Without a model it is unknown whether the class applies, so the file's steps stand unless a
  // setting turns them off.
  const bool adds_prefix = flag(tokenizer_config, "add_prefix_space", true);
  if (model_type.empty() && adds_prefix) return;
  spec.normalizer.clear();
  spec.pre_tokenizer = {step::Replace{Pattern::literal(" "), symbol}};
  spec.decoding.leading_space = Decoding::LeadingSpace::kept;
  if (!adds_prefix) return;
  spec.pre_tokenizer.emplace_back(step::Prepend{
      .text = symbol, .unless_present = true, .only_at_start = !flag(tokenizer_config, "legacy")});
  spec.decoding.leading_space = Decoding::LeadingSpace::one_dropped;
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
