// The body of /v1/messages, as a typed request.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "api/media/image_reader.h"
#include "plait/chat_turn.h"

namespace plait::api::anthropic {

struct MessagesRequest {
  std::string model;
  ChatRequest chat;
  bool stream = false;
  ImageReader images;
  std::vector<std::string> unknown_fields;  // They had no effect, and deserve a warning.
};

// Throws RequestError.
MessagesRequest parse_messages_request(std::string_view body, Fetches* fetches = nullptr);

}  // namespace plait::api::anthropic
