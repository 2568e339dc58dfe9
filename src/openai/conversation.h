// The part of a request that goes through the chat template.
#pragma once
#include "openai/field.h"
#include "plait/chat.h"

namespace plait::openai {

// Reads messages, chat_template_kwargs and add_generation_prompt, but not tools.
Conversation read_conversation(Body& body);

}  // namespace plait::openai
