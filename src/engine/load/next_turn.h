// Finds how much of a chat's prompt its next turn will share.
//
// That is seldom all of it. Templates drop the thinking that they opened, and some rewrite all
// since the user last spoke, or move the tools there. Pages can be reused up to any point, but a
// recurrent model needs a snapshot just there.
#pragma once
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "plait/chat.h"
#include "text/tokenizer.h"

namespace plait::engine {

// Returns Request::cache_breakpoints, for a next turn of the user and for one of a tool. `prompt`
// is what `render` gives for the conversation, and `ids` are its tokens.
std::vector<int> breakpoints_for_next_turn(
    Conversation conversation, std::string_view prompt, std::span<const TokenId> ids,
    const text::Tokenizer& tokenizer,
    const std::function<std::string(const Conversation&)>& render);

}  // namespace plait::engine
