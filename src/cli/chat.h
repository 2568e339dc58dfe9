// A conversation in the terminal, or through pipes with one message a line, or a single answer.
#pragma once
#include <string>
#include <vector>

#include "plait/config.h"
#include "plait/request.h"

namespace plait::cli {

struct ChatSettings {
  GenerationConfig flags;
  std::string system;
  std::vector<std::string> image_files;  // They go with the first message.
};

// Through pipes, it goes on after a line that fails, and throws an Error at the end.
void chat(const EngineConfig& config, const ChatSettings& settings);

// Answers one message: any text on the standard input, and then the prompt, unless that is "-".
void chat_once(const EngineConfig& config, const ChatSettings& settings, const std::string& prompt);

}  // namespace plait::cli
