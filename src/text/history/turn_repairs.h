// Rewritings of a conversation's roles and their order. None loses text, and each leaves alone the
// messages that are not at fault.
#pragma once
#include "text/history/call_repairs.h"

namespace plait::text::history {

// A developer message becomes a system message, merged with any that it touches.
void developer_as_system(Messages& messages);
void merge_system(Messages& messages);  // Also merges system messages that touch each other.

// These two move system messages into a user's turn.
void fold_later_system(Messages& messages);
void fold_first_system(Messages& messages, bool into_last_user);

void start_with_system(Messages& messages);
void start_with_user(Messages& messages);  // After any system messages.
void merge_turns(Messages& messages);      // Merges the user's turns in a row, and the assistant's.
void alternate(Messages& messages);        // Adds empty turns until the user and answers alternate.
void fill_empty_turns(Messages& messages);
void unknown_roles_as_user(Messages& messages);

// Makes one user's turn of them all. Calls must be text already.
void as_transcript(Messages& messages);

}  // namespace plait::text::history
