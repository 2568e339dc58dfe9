// The one table of engine options, behind the command line, --overrides and --help.
#pragma once
#include <span>
#include <string>
#include <string_view>

#include "plait/config.h"

namespace plait::engine {

inline constexpr int kMaxPoolTokens = 1 << 28;
inline constexpr int kMaxDrafts = 64;

struct Option {
  std::string_view name;   // The field of EngineConfig, such as "max_num_sequence".
  std::string_view alias;  // It may be empty.
  std::string_view value;  // What --help shows for it, such as "N". A plain switch has none.
  std::string_view help;
  // Call it through set_option(). It is null if the option has no effect, and `help` says why.
  void (*parse)(EngineConfig& config, std::string_view text);
};

std::span<const Option> engine_options();
std::span<const Option> request_default_options();

std::string flag_of(std::string_view name);  // "--max-num-sequence"
std::string_view name_of(Quantization quantization);

// `name` may be an alias, and may have - for _. Throws UsageError.
void set_option(EngineConfig& config, std::string_view name, std::string_view text);

// Takes "a=1;b=2". Throws UsageError.
void apply_overrides(EngineConfig& config, std::string_view overrides);

// Suffix statistics, the mode "ngram", draft unless another mode, or an additional model, is named.
bool drafts_by_ngram(const EngineConfig& config);

// Throws UsageError for a value out of range, and Error for one that this build cannot honour.
void check_config(const EngineConfig& config);

}  // namespace plait::engine
