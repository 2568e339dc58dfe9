// A conversation in the terminal, or through pipes with one message a line, or a single answer.
#pragma once
#include <string>

#include "plait/config.h"
#include "plait/request.h"

namespace plait::cli {

// Through pipes, it goes on after a line that fails, and throws an Error at the end.
void chat(const EngineConfig& config, const GenerationConfig& flags, const std::string& system);

// Answers one message: any text on the standard input, and then the prompt, unless that is "-".
void chat_once(const EngineConfig& config, const GenerationConfig& flags, const std::string& system,
               const std::string& prompt);

}  // namespace plait::cli
