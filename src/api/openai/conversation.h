// The part of a request that goes through the chat template.
#pragma once
#include "api/field.h"
#include "plait/chat.h"

namespace plait::api::openai {

// An assistant's message never needs content.
Message read_message(const Field& field, bool needs_content = true);

// Reads messages, tools, chat_template_kwargs, reasoning_effort, verbosity and
// add_generation_prompt.
Conversation read_conversation(Body& body);

}  // namespace plait::api::openai
