// The bodies of /api/chat and /api/generate, as typed requests.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "api/media/image_reader.h"
#include "plait/chat_turn.h"

namespace plait::api::ollama {

// With no messages, it only asks for the model to be loaded or, with a keep_alive of 0, unloaded.
struct AnswerRequest {
  std::string model;
  ChatRequest chat;  // A prompt is the last message.
  ImageReader images;
  bool stream = true;
  std::optional<double> keep_alive;         // It is in seconds.
  std::vector<std::string> unknown_fields;  // They had no effect, and deserve a warning.

  // These are for /api/generate.
  bool is_raw = false;
  std::string suffix;
  std::vector<TokenId> context;  // An earlier reply's tokens, which go before the prompt.
};

// These throw RequestError.
std::optional<double> read_keep_alive(Body& body);
AnswerRequest parse_chat_request(std::string_view body, Fetches* fetches = nullptr);
AnswerRequest parse_generate_request(std::string_view body, Fetches* fetches = nullptr);

}  // namespace plait::api::ollama
