// The regular expressions with which configs pick some of a model's modules.
#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "formats/config.h"

struct pcre2_real_code_8;

namespace plait::formats {

class NamePattern {
 public:
  // `source` is in Python's syntax. If it is not valid, the error names the config's `key`.
  NamePattern(const std::string& source, const Config& config, std::string_view key);

  bool matches_start_of(std::string_view name) const;

 private:
  std::shared_ptr<const pcre2_real_code_8> code_;
};

}  // namespace plait::formats
