// The part of a request that goes through the chat template.
#pragma once
#include "openai/field.h"
#include "plait/chat.h"

namespace plait::openai {

// Reads messages, tools, chat_template_kwargs, reasoning_effort, verbosity and
// add_generation_prompt.
Conversation read_conversation(Body& body);

}  // namespace plait::openai
