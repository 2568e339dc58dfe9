// The body of /v1/responses, as a typed request.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/media/image_reader.h"
#include "api/responses/store.h"
#include "api/responses/tools.h"
#include "plait/chat_turn.h"

namespace plait::api::responses {

// What a reply needs of its request.
struct ReplySettings {
  WireTools tools;
  // The members that a response repeats from its request, with their values as JSON.
  std::vector<std::pair<std::string_view, std::string>> echo;
  bool is_stored = true;
  bool continues_input = false;  // The answer is the rest of the input's last message.
  Turns earlier_turns;           // These two are empty unless the response is to be stored.
  std::vector<Message> input;  // It leaves out the instructions, which no later response inherits.
};

struct ResponseRequest {
  std::string model;
  ChatRequest chat;
  bool stream = false;
  ReplySettings reply;
  ImageReader images;
  std::vector<std::string> unknown_fields;  // They had no effect, and deserve a warning.
};

// `store` may be null. Throws RequestError.
ResponseRequest parse_response_request(std::string_view body, Store* store, std::string_view owner,
                                       Fetches* fetches = nullptr);

}  // namespace plait::api::responses
