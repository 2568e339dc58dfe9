// Gets any conversation through a chat template, whole.
//
// Templates refuse, drop or crash on much that the APIs allow, and each in its own way. So nothing
// here knows a template by name. A conversation is rendered as it is, and a Trace says whether all
// its text came through. If not, repairs are added, the mildest first, until it does. Then each
// that turns out to be needless is taken back.
#pragma once
#include "text/history/traits.h"

namespace plait::text::history {

class Adapter {
 public:
  Adapter(std::string_view source, std::map<std::string, std::string> tokens, std::string_view what)
      : parsed_(source, std::move(tokens), what), traits_(probe_traits(parsed_)) {}

  // See ChatTemplate for these two. The conversation must have a message.
  MarkedText render(MarkedConversation conversation, Time now,
                    const CallPrinter& print_calls) const;
  MarkedText render_exact(const MarkedConversation& conversation, Time now) const;

  const std::string& source() const { return parsed_.words().source(); }

 private:
  ParsedTemplate parsed_;
  Traits traits_;
};

}  // namespace plait::text::history
