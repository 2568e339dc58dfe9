// The part of a request that goes through the chat template.
#pragma once
#include "api/field.h"
#include "api/media/image_reader.h"
#include "plait/chat.h"

namespace plait::api::openai {

// An assistant's message never needs content. A message's `images`, which are Ollama's, come first.
Message read_message(const Field& field, ImageReader& images, bool needs_content = true);
void add_listed_images(const Field& list, ImageReader& images, Message& to);

// Reads messages, tools, chat_template_kwargs, reasoning_effort, verbosity and
// add_generation_prompt.
Conversation read_conversation(Body& body, ImageReader& images);

}  // namespace plait::api::openai
