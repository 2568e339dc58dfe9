// Rewritings of past calls and their results. None loses text, and each leaves alone the messages
// that are not at fault.
#pragma once
#include <vector>

#include "text/marked_conversation.h"

namespace plait::text::history {

using Messages = std::vector<MarkedMessage>;

// Gives each call an id of its own, of nine letters and digits, and its result the same.
void normalize_ids(Messages& messages);
void wrap_arguments(Messages& messages);  // Makes an object of all that are not one.
void name_results(Messages& messages);

void sort_results(Messages& messages);   // Puts each run of results in the order of their calls.
void place_results(Messages& messages);  // Moves each result to just after its call's turn.
void split_calls(Messages& messages);    // Also gives each call a turn of its own.
void split_text_from_calls(Messages& messages);
void answer_calls(Messages& messages);  // Adds an empty result for each call that has none.

// Results become the user's text, and calls the assistant's, in Hermes' syntax by default.
void stray_results_as_text(Messages& messages);  // Takes those that answer no call.
void results_as_text(Messages& messages);
void calls_as_text(Messages& messages, const CallPrinter& print_calls);

}  // namespace plait::text::history
