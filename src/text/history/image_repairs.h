// Moves images out of the turns in which a template cannot show them.
#pragma once
#include <string_view>

#include "text/history/call_repairs.h"

namespace plait::text::history {

// The images of that role's messages start the next turn of the user's, which is added if need be.
// It comes after any results, so that those stay with their calls.
void images_to_user(Messages& messages, std::string_view role);

}  // namespace plait::text::history
