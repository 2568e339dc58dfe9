// What a chat template was seen to do with a few sample conversations.
#pragma once
#include <string>
#include <vector>

#include "text/history/parsed_template.h"

namespace plait::text::history {

// The defaults are for a template that shows none of the samples, and so tells nothing.
struct Traits {
  bool prints_tools = true;
  bool prints_calls = true;
  bool prints_results = true;
  bool pairs_results_by_order = false;  // It ignores their ids.
  bool system_joins_last_user = false;  // It moves the system message there.

  std::vector<MarkedMessage> tool_sample;  // With these messages it prints tools. It may be empty.
  // A turn that only makes a call, and the part of it before the function's name. Both are empty
  // unless such a turn starts as any other does.
  std::string example_call;
  std::string call_opener;
};

Traits probe_traits(const ParsedTemplate& parsed);

}  // namespace plait::text::history
