#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/thread.h"
#include "base/utf8.h"
#include "text/regex_dialect.h"

namespace plait::text {
namespace {

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// Holds the scratch memory of a search.
class Searcher {
 public:
  Searcher() {
    if (!data_ || !context_) throw std::bad_alloc();
    pcre2_set_heap_limit(context_.get(), 64 * 1024);  // The unit is KiB.
  }

  // Returns PCRE2's status, which is negative unless `match` was set.
  int search(const pcre2_code* code, std::string_view text, std::size_t from, std::uint32_t options,
             Pattern::Match& match) {
    // Honest patterns backtrack over a long run a few times. Explosive ones are cut short.
    const std::size_t steps = 100'000 + 64 * (text.size() - from);
    pcre2_set_match_limit(context_.get(), std::min<std::size_t>(steps, UINT32_MAX));
    const int status = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                   from, options | PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data_.get());
    if (status >= 0) match = {offsets[0], offsets[1]};
    return status;
  }

 private:
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data_{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context_{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern Pattern::literal(std::string text) {
  Pattern pattern;
  pattern.source_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  const std::string translated = oniguruma_to_pcre2(source);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(
      reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
      PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr);
  if (!code) fail("the pattern {} cannot be compiled: {}", source, describe(error));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, the interpreter runs instead.

  Pattern pattern;
  pattern.source_ = source;
  pattern.code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  return pattern;
}

std::optional<Pattern::Match> Pattern::next(std::string_view text,
                                            std::optional<Match> previous) const {
  if (!previous) return find(text, 0);
  const std::size_t from = previous->end;
  if (from == text.size()) return std::nullopt;
  const std::optional<Match> match = find(text, from);
  if (!match || match->end > from) return match;
  return find(text, from + utf8::first_character(text.substr(from)).bytes);
}

std::optional<Pattern::Match> Pattern::find(std::string_view text, std::size_t from) const {
  if (!code_) {
    const std::size_t begin = text.find(source_, from);
    if (begin == std::string_view::npos) return std::nullopt;
    return Match{begin, begin + source_.size()};
  }

  Searcher& searcher = thread_instance<Searcher>();
  Match match{};
  int status = searcher.search(code_.get(), text, from, 0, match);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) {
    // The interpreter keeps its stack on the heap, until its searcher is destroyed.
    status = Searcher().search(code_.get(), text, from, PCRE2_NO_JIT, match);
  }
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) {
    fail("The tokenizer's pattern {} gave up on a text of {} bytes: {}.", source_, text.size(),
         describe(status));
  }
  return match;
}

}  // namespace plait::text
