// What each command does once its arguments are parsed. Results go to stdout; failures are thrown.
#pragma once
#include <string>
#include <vector>

#include "cli/load_test.h"
#include "engine/tools/perplexity.h"
#include "engine/tools/speed.h"
#include "plait/request.h"
#include "server/server.h"

namespace plait::cli {

struct ServeOptions {
  server::ServerConfig server;  // It lacks the keys.
  RuntimeConfig runtime;        // It lacks the models and their options.
  std::vector<std::string> models;
  std::vector<std::string> model_overrides;  // A model and its options, in turn.
  std::string first_name;
  std::string keep_alive;
  std::string api_key;
  std::string api_key_file;
};

// `config.model` is served if no model is named, and none is to be loaded on demand.
void serve(const EngineConfig& config, ServeOptions options);
void generate(const EngineConfig& config, const std::string& prompt,
              const std::vector<std::string>& image_files, const GenerationConfig& settings);
void plan(const EngineConfig& config, bool as_json);
void convert(const EngineConfig& config, const std::string& folder, const std::string& text_file);
void tokenize(const std::string& model, const std::string& file);  // An empty `file` is stdin.
void perplexity(const EngineConfig& config, const std::string& file,
                const engine::PerplexitySettings& settings, bool as_json);
void bench(const EngineConfig& config, const engine::SpeedSettings& settings, bool as_json);
void bench_server(const LoadSettings& settings, bool as_json);
void devices();

}  // namespace plait::cli
