#include "text/normal_forms.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"
#include "text/unicode_tables.h"

namespace plait::text {
namespace {

using Code = utf8proc_int32_t;

bool contains(std::span<const CodeRange> ranges, char32_t code) {
  const auto range = std::ranges::lower_bound(ranges, code, {}, &CodeRange::last);
  return range != ranges.end() && range->first <= code;
}

// Such a character stays as it is, and nothing combines across it.
bool is_inert(char32_t code, step::NormalizeUnicode form) {
  constexpr char32_t kLastHangulVowel = 0x11A7;  // utf8proc 2.8 takes it for a final consonant.
  return code == kLastHangulVowel ||
         (!form.recent_characters && contains(kNeverNormalized, code)) ||
         contains(kNewCharacters, code);
}

int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

void decompose(char32_t code, bool compatibility, std::vector<Code>& out) {
  std::array<Code, 32> parts{};  // U+FDFA has the most: 18.
  const auto options = UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0);
  const auto count = utf8proc_decompose_char(static_cast<Code>(code), parts.data(), parts.size(),
                                             static_cast<utf8proc_option_t>(options), nullptr);
  PLAIT_CHECK(count >= 0 && count <= std::ssize(parts));
  out.insert(out.end(), parts.begin(), parts.begin() + count);
}

// utf8proc would do this too, but in time quadratic in a run of marks.
void order_marks(std::vector<Code>& codes) {
  const auto is_starter = [](Code code) { return combining_class(code) == 0; };
  for (auto at = codes.begin(); at != codes.end();) {
    const auto first = std::find_if_not(at, codes.end(), is_starter);
    at = std::find_if(first, codes.end(), is_starter);
    if (at - first > 1) std::ranges::stable_sort(first, at, {}, combining_class);
  }
}

void flush(std::vector<Code>& codes, bool compose, std::string& out) {
  if (codes.size() > 1) {
    order_marks(codes);
    if (compose) {
      const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
      codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
    }
  }
  for (const Code code : codes) utf8::append(out, code);
  codes.clear();
}

}  // namespace

void normalize_unicode(std::string_view text, step::NormalizeUnicode form, std::string& out) {
  std::vector<Code> codes;
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    text.remove_prefix(character.bytes);
    if (character.bytes == 1) {  // ASCII combines only with what follows it.
      flush(codes, form.compose, out);
      codes.push_back(static_cast<Code>(character.code));
    } else if (is_inert(character.code, form)) {
      flush(codes, form.compose, out);
      utf8::append(out, character.code);
    } else {
      decompose(character.code, form.compatibility, codes);
    }
  }
  flush(codes, form.compose, out);
}

}  // namespace plait::text
