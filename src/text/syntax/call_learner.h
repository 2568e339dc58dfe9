// Reads the syntax of calls off what a template prints for one call and for two.
#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "text/syntax/probe.h"

namespace plait::text {

// Gives nothing if the template prints no call, or none that CallSyntax can describe.
std::optional<CallSyntax> learn_calls(Probe& probe, const Tags& thinking);

// Adds to the template's own spellings those that follow from them, such as one without the id.
void complete_calls(CallSyntax& syntax);

// Gives what follows the empty thought with which many templates begin a turn.
std::string_view without_thinking(std::string_view text, const Tags& thinking);

}  // namespace plait::text
