// Ids for calls and replies.
#pragma once
#include <cstddef>
#include <string>

namespace plait::chat {

std::string random_id(size_t length);  // It has only ASCII letters and digits.

}  // namespace plait::chat
