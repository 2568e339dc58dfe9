// Values as models write them in calls: JSON, Python's literals, or either with other quotes.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace plait::chat {

// Finds the end of a literal as it arrives, without checking it. Strings are in JSON's quotes, or
// in `quote`, as text::ArgumentSyntax has it.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string quote = "\"") : quote_(std::move(quote)) {}

  size_t scan(std::string_view text);  // Returns how many bytes are sure to belong to it.
  bool has_ended() const { return has_ended_; }

 private:
  std::string quote_;
  std::string closer_;  // It ends the string that is under way, if one is.
  int depth_ = 0;
  bool is_escaped_ = false;
  bool has_ended_ = false;
};

// Gives nothing if the text is no literal. JSON comes back as it is, but trimmed.
std::optional<std::string> literal_json(std::string_view text, std::string_view quote);

}  // namespace plait::chat
