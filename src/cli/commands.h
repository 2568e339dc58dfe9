// What each command does once its arguments are parsed. Results go to stdout; failures are thrown.
#pragma once
#include <string>

#include "cli/load_test.h"
#include "engine/tools/perplexity.h"
#include "engine/tools/speed.h"
#include "plait/request.h"
#include "server/server.h"

namespace plait::cli {

void serve(const EngineConfig& config, server::ServerConfig server_config);
void generate(const EngineConfig& config, const std::string& prompt,
              const GenerationConfig& settings);
void plan(const EngineConfig& config, bool as_json);
void convert(const EngineConfig& config, const std::string& folder, const std::string& text_file);
void tokenize(const std::string& model, const std::string& file);  // An empty `file` is stdin.
void perplexity(const EngineConfig& config, const std::string& file,
                const engine::PerplexitySettings& settings, bool as_json);
void bench(const EngineConfig& config, const engine::SpeedSettings& settings, bool as_json);
void bench_server(const LoadSettings& settings, bool as_json);
void devices();

}  // namespace plait::cli
