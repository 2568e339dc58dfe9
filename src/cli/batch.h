// Runs a batch job: it reads a file of requests, and writes a record for each, in the same order.
#pragma once
#include <string>

#include "api/media/rules.h"
#include "plait/config.h"
#include "plait/request.h"

namespace plait::cli {

// `flags` fill in what a line leaves out. It goes on from where an earlier run of the job ended.
void run_batch(const EngineConfig& config, const GenerationConfig& flags,
               const api::MediaRules& media, const std::string& input, const std::string& output);

}  // namespace plait::cli
