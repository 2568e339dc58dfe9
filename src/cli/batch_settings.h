// The settings that decide a batch job's answers, and whether an earlier run's answers still hold.
#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "cli/batch_input.h"
#include "plait/config.h"

namespace plait::cli {

// A record's id is "batch_req_", eight hexadecimal digits for each setting, and the line's hash.
class BatchSettings {
 public:
  // `defaults` are the request fields that the flags set. It must outlive this object.
  BatchSettings(const EngineConfig& config, const Json& defaults);

  const Json& defaults() const { return defaults_; }
  std::string id_of(const BatchLine& line) const;

  // Takes each answer that an earlier run gave, in turn. If this run might answer the line in
  // another way, it names the setting that differs, such as "another model".
  std::optional<std::string_view> compare(std::string_view id, std::string_view record,
                                          const Line& line);

  // Call this after the last answer, if no line is to run again. A new template or context then
  // cures nothing, so the user must want new answers. This names such a setting.
  std::optional<std::string_view> idle_change() const;

 private:
  enum class Affects { all, chats, cut_answers, embeddings };

  struct Setting {
    std::string_view difference;
    std::uint64_t hash;
    Affects affects;
    bool changes_only_as_a_cure = false;
    std::optional<std::uint64_t> harmless_hash;  // An answer given under this one is the same.
    bool was_other = false;                      // These two describe the earlier run's answers.
    bool was_same = false;
  };

  bool is_affected(Affects affects, std::string_view record, const Line& line) const;
  std::optional<std::string_view> compare_first_format(std::string_view digits,
                                                       std::string_view record);

  const EngineConfig& config_;
  const Json& defaults_;
  std::vector<Setting> settings_;
  std::string digits_;
  bool has_seen_first_format_ = false;
};

}  // namespace plait::cli
