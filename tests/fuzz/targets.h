// The fuzz targets. Each gives one input to a parser, and uses the result as the engine would.
// Any crash, broken check or exception that is not the parser's kind of refusal is a finding.
#pragma once
#include <string_view>

#include "plait/error.h"

namespace plait::text {
class Tokenizer;
struct AnswerSyntax;
}  // namespace plait::text

namespace plait::fuzz {

void safetensors(std::string_view bundle);
void gguf(std::string_view header);
void tower(std::string_view bundle);
void logits(std::string_view header);
void mlc(std::string_view bundle);
void hub(std::string_view name_and_listing);
void prefixes(std::string_view entry_or_usage);
void pickle(std::string_view pickle_or_archive);
void picture(std::string_view file_or_settings);
void tokenizer(std::string_view bundle);
void jinja(std::string_view source);
void http(std::string_view bytes);
void request(std::string_view body);
void agent(std::string_view body_or_lark_grammar);
void media(std::string_view url_or_json);
void answer(std::string_view choices_and_text);
void constraint(std::string_view kind_and_source);

const text::AnswerSyntax& syntax_number(size_t number);  // It has one of each kind.
void use_tokenizer(const text::Tokenizer& tokenizer, std::string_view text);

template <class Refusal = Error, class Action>
void may_refuse(Action action) {
  try {
    action();
  } catch (const Refusal&) {
    return;
  }
}

}  // namespace plait::fuzz
