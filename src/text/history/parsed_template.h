// One Jinja source, which renders a conversation as it is and says how much of it was lost.
#pragma once
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "text/history/variables.h"
#include "text/jinja/syntax.h"

namespace plait::text::history {

using Time = std::chrono::system_clock::time_point;

struct Rendering {
  static constexpr std::size_t kFailed = SIZE_MAX;

  MarkedText prompt;
  std::size_t lost_bytes = kFailed;
  std::string error;          // Why it failed, if it did.
  bool loses_images = false;  // Their markers are too few or too many. That counts as lost bytes.

  bool is_whole() const { return lost_bytes == 0; }
  bool failed() const { return lost_bytes == kFailed; }
};

struct RenderOptions {
  Time now;
  HiddenTags hidden = HiddenTags::in_calls;
  ToolDetail detail = ToolDetail::outline;
  std::string_view call_opener;  // See Trace::finish().
  bool images_as_text = false;   // They are so anyway if the template takes no parts.
};

[[noreturn]] void reject_messages(std::string_view error);

class ParsedTemplate {
 public:
  // `what` names the template in the Error that is thrown if it does not parse.
  ParsedTemplate(std::string_view source, std::map<std::string, std::string> tokens,
                 std::string_view what);

  // Throws a RequestError for what no change to the messages would cure: malformed tools or
  // keywords, and the interpreter's limits on time and memory.
  Rendering render(const MarkedConversation& conversation, const RenderOptions& options) const;

  const TemplateWords& words() const { return words_; }

 private:
  Rendering render(const MarkedConversation& conversation, const RenderOptions& options,
                   Style style) const;
  void probe_parts();

  TemplateWords words_;
  std::map<std::string, std::string> tokens_;
  jinja::Block statements_;
  PartsRule parts_;
};

}  // namespace plait::text::history
