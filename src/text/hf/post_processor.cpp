#include "text/hf/post_processor.h"

#include <algorithm>
#include <vector>

#include "text/encoder_steps.h"
#include "text/hf/fields.h"

namespace plait::text::hf {
namespace {

// Version 1.0 names the tokens of a template's item, and version 2.0 gives their ids.
const Json& read_template_tokens(const Json& item, const Json& settings) {
  if (item.contains("ids")) return list_at(item, "ids");
  const std::string name = string_at(member(item, "SpecialToken"), "id");
  const Json& tokens = list_at(member(member(settings, "special_tokens"), name.c_str()), "tokens");
  if (tokens.is_null()) fail("the template uses \"{}\" without defining it", name);
  return tokens;
}

// As in the package, the added tokens that the vocabulary lacks are numbered after it, in order.
std::string spelling_of(const Json& token, const TokenizerSpec& spec) {
  if (!token.is_number_unsigned()) return read_added_token(token, true).text;
  const Vocabulary& vocabulary = spec.bpe.vocabulary;
  TokenId next = vocabulary.size();
  if (token < next) return std::string(vocabulary[token.get<TokenId>()]);
  for (const AddedToken& added : spec.added_tokens) {
    if (!vocabulary.find(added.text) && token == next++) return added.text;
  }
  fail("the template adds the id {}, which no token has", dump_json(token));
}

std::string read_spelling_and_id(const Json& settings, const char* key) {
  const Json& pair = list_at(settings, key);
  if (pair.empty() || !pair[0].is_string()) fail("\"{}\" must be a token and its id", key);
  return pair[0].get<std::string>();
}

// A template's tokens, in runs with a text between each two.
struct FilledTemplate {
  std::vector<std::vector<std::string>> runs = {{}};
  std::string texts;        // It has a letter for each: "A" or "AB".
  std::vector<bool> types;  // For each token and text, whether its token type is not 0.
};

FilledTemplate read_template(const Json& settings, const char* key, const TokenizerSpec& spec) {
  constexpr std::size_t kMaxTokens = 1024;
  const Json& items = list_at(settings, key);
  if (items.size() > kMaxTokens) fail("the template has more than {} items", kMaxTokens);
  FilledTemplate filled;
  for (const Json& item : items) {
    const bool is_text = item.contains("Sequence") || item.contains("seq");
    const Json& nested = member(item, is_text ? "Sequence" : "SpecialToken");
    const Json& fields = nested.is_null() ? item : nested;
    const Json& type = member(fields, "type_id");
    if (is_text) {
      filled.texts += member(fields, nested.is_null() ? "seq" : "id") == "B" ? 'B' : 'A';
      filled.runs.emplace_back();
    } else {
      const Json& tokens = read_template_tokens(item, settings);
      std::vector<std::string>& run = filled.runs.back();
      if (run.size() + tokens.size() > kMaxTokens) {
        fail("the template adds more than {} tokens", kMaxTokens);
      }
      for (const Json& token : tokens) run.push_back(spelling_of(token, spec));
    }
    filled.types.insert(filled.types.end(),
                        is_text ? 1 : read_template_tokens(item, settings).size(),
                        type.is_number() && type != 0);
  }
  return filled;
}

// The token type may change once, between the two texts.
std::optional<PairFrame<std::string>> as_pair_frame(const FilledTemplate& filled) {
  if (filled.texts != "AB" || !std::is_sorted(filled.types.begin(), filled.types.end())) return {};
  PairFrame<std::string> frame{filled.runs[0], filled.runs[1], filled.runs[2]};
  if (!filled.types.back()) return frame;
  const auto untyped = std::count(filled.types.begin(), filled.types.end(), false);
  const auto from = untyped - std::ssize(frame.before) - 1;
  if (from < 0 || from > std::ssize(frame.between)) return {};
  frame.second_type_from = static_cast<int>(from);
  return frame;
}

}  // namespace

void add_post_processor(const std::string& type, const Json& settings, TokenizerSpec& spec) {
  if (type == "ByteLevel") return;  // It changes only offsets.
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    const std::string cls = read_spelling_and_id(settings, "cls");
    return frame_texts(type == "BertProcessing" ? Framing::bert : Framing::roberta, cls,
                       read_spelling_and_id(settings, "sep"), spec);
  }
  if (type != "TemplateProcessing") fail("the post-processor {} is not supported", type);

  const FilledTemplate single = read_template(settings, "single", spec);
  if (single.texts.size() != 1) {
    fail("the template must hold the text once, not {} times", single.texts.size());
  }
  spec.prefix.insert(spec.prefix.begin(), single.runs[0].begin(), single.runs[0].end());
  spec.suffix.insert(spec.suffix.end(), single.runs[1].begin(), single.runs[1].end());
  spec.pair = as_pair_frame(read_template(settings, "pair", spec));
}

}  // namespace plait::text::hf
