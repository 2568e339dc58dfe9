#include "text/bert_steps.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "base/utf8.h"
#include "text/bert_tables.h"
#include "text/normal_forms.h"

namespace plait::text {
namespace {

bool is_in(std::span<const bert::Range> ranges, char32_t code) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &bert::Range::last);
  return range != ranges.end() && range->first <= code;
}

template <class Visit>
void for_each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    text.remove_prefix(character.bytes);
    visit(character.code);
  }
}

void append_lowercase(std::string& out, char32_t code) {
  constexpr char32_t kDottedCapitalI = 0x130;  // The only letter that becomes two characters.
  const auto newer = std::ranges::lower_bound(bert::kNewLetters, code, {}, &bert::Letter::capital);
  if (code == kDottedCapitalI) {
    out += "i\u0307";
  } else if (newer != std::end(bert::kNewLetters) && newer->capital == code) {
    utf8::append(out, newer->small);
  } else {
    utf8::append(out, utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
  }
}

}  // namespace

void normalize_bert(std::string_view text, step::NormalizeBert parts, std::string& out) {
  std::string spaced;
  for_each_character(text, [&](char32_t code) {
    if (parts.clean && is_in(bert::kControls, code)) return;
    const bool is_padded = parts.pad_ideographs && is_in(bert::kIdeographs, code);
    if (is_padded) spaced += ' ';
    utf8::append(spaced, parts.clean && is_in(bert::kSpaces, code) ? U' ' : code);
    if (is_padded) spaced += ' ';
  });

  std::string decomposed;
  if (parts.strip_accents) normalize_unicode(spaced, {}, decomposed);
  for_each_character(parts.strip_accents ? decomposed : spaced, [&](char32_t code) {
    if (parts.strip_accents && is_in(bert::kAccents, code)) return;
    parts.lowercase ? append_lowercase(out, code) : utf8::append(out, code);
  });
}

Pattern punctuation_pattern() {
  std::string members;
  for (const bert::Range& range : bert::kPunctuation) {
    members += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", std::uint32_t{range.first},
                           std::uint32_t{range.last});
  }
  return Pattern::regex("[" + members + "]");
}

void add_bert_pre_tokenizer(std::vector<Step>& steps) {
  steps.emplace_back(step::Split{Pattern::regex(R"(\s)"), step::Split::Matches::removed});
  steps.emplace_back(step::Split{punctuation_pattern()});
}

}  // namespace plait::text
