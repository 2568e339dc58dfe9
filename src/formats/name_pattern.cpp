#include "formats/name_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/error.h"
#include "formats/json_file.h"

namespace plait::formats {

NamePattern::NamePattern(const std::string& source, const Config& config, std::string_view key) {
  int error = 0;
  PCRE2_SIZE place = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                            PCRE2_ANCHORED, &error, &place, nullptr),
              pcre2_code_free);
  if (code_) return;
  config.refuse(key,
                fmt::format("has {}, which is not a regular expression", text_excerpt(source)));
}

bool NamePattern::matches_start_of(std::string_view name) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(name.data()),
                                 name.size(), 0, 0, match.get(), nullptr);
  if (status < 0 && status != PCRE2_ERROR_NOMATCH) {
    fail("A pattern in the config takes too long to match against {}.", text_excerpt(name));
  }
  return status >= 0;
}

}  // namespace plait::formats
