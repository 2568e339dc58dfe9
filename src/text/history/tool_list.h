// Gets a request's tools into the prompt, whole. What is done to them depends on no message, so the
// start of the prompt stays the same from turn to turn.
#pragma once
#include "text/history/traits.h"

namespace plait::text::history {

// Rewrites each tool that the template would crash on or print in part. If it cannot print them at
// all, they are described in the system message instead.
void adapt_tool_list(MarkedConversation& conversation, const ParsedTemplate& parsed,
                     const Traits& traits);

}  // namespace plait::text::history
