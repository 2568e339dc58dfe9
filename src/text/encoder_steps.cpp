#include "text/encoder_steps.h"

#include "base/error.h"

namespace plait::text {

void use_xlm_roberta_steps(bool adds_prefix, TokenizerSpec& spec) {
  using Matches = step::Split::Matches;
  const std::string symbol(kSpaceSymbol);
  std::erase_if(spec.normalizer, [](const Step& each) {
    return !std::holds_alternative<step::MapCharacters>(each);
  });
  spec.pre_tokenizer = {step::Split{Pattern::regex(R"(\s)"), Matches::removed}};
  spec.decoding = {.space_symbol = symbol};
  if (adds_prefix) {
    spec.pre_tokenizer.emplace_back(step::Prepend{.text = symbol, .unless_present = true});
    spec.decoding.leading_space = Decoding::LeadingSpace::dropped_from_first_token;
  }
  spec.pre_tokenizer.emplace_back(step::Split{Pattern::literal(symbol), Matches::merged_with_next});
}

void frame_texts(Framing framing, const std::string& cls, const std::string& sep,
                 TokenizerSpec& spec) {
  spec.prefix.insert(spec.prefix.begin(), cls);
  spec.suffix.push_back(sep);
  spec.pair = {.before = {cls}, .between = {sep}, .after = {sep}};
  if (framing == Framing::bert) spec.pair->second_type_from = 1;
  if (framing == Framing::roberta) spec.pair->between.push_back(sep);
}

void frame_with_named_tokens(Framing framing, TokenizerSpec& spec) {
  const auto named = [&](const char* role) {
    const auto found = spec.named_tokens.find(role);
    if (found == spec.named_tokens.end()) fail("it has no {}", role);
    return found->second;
  };
  frame_texts(framing, named("cls_token"), named("sep_token"), spec);
}

}  // namespace plait::text
