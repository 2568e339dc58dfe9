#include "cli/commands.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/process.h"
#include "base/units.h"
#include "base/utf8.h"
#include "cli/bench_report.h"
#include "cli/image_files.h"
#include "cli/input_text.h"
#include "cli/print.h"
#include "engine/core.h"
#include "engine/load/text_files.h"
#include "engine/load/untying.h"
#include "engine/runtime/keep_alive.h"
#include "engine/runtime/model_options.h"
#include "engine/tools/convert.h"
#include "engine/tools/device_list.h"
#include "formats/converted/companion_checksums.h"
#include "server/api_keys.h"

namespace plait::cli {
namespace {

void print_json(const Json& value) { print(dump_json(value) + "\n"); }

// A text to tokenize may hold U+0000, which other text files may not. Zeros in a quarter of the
// bytes are still a sign of UTF-16 without a byte-order mark.
std::string read_any_text(const std::string& file) {
  std::string text = decode_text(read_file(file));
  if (utf8::is_valid(text) && 4 * std::ranges::count(text, '\0') < std::ssize(text)) return text;
  return decode_text_file(std::move(text), file);
}

std::string read_calibration_text(const std::string& file) {
  constexpr std::int64_t kMaxBytes = 256 * kMiB;
  std::error_code not_regular;
  const auto size = static_cast<std::int64_t>(std::filesystem::file_size(file, not_regular));
  if (!not_regular && size > kMaxBytes) {
    fail("{} has {}, and --calibrate takes at most {}. A megabyte of it is enough.", file,
         format_bytes(size), format_bytes(kMaxBytes));
  }
  return with_unix_line_ends(read_text_file(file));
}

Json to_json(const engine::Estimate& estimate) {
  return {{"value", estimate.value}, {"standard_error", estimate.standard_error}};
}

}  // namespace

void serve(const EngineConfig& config, ServeOptions options) {
  RuntimeConfig& runtime = options.runtime;
  const bool is_on_demand = runtime.on_demand || runtime.allow_pull;
  runtime.options = config;
  if (options.models.empty() && !is_on_demand) options.models = {config.model};
  for (const std::string& model : options.models) runtime.models.push_back({model});
  if (!options.first_name.empty()) {
    if (runtime.models.empty()) fail<UsageError>("--served-model-name needs a MODEL to rename.");
    runtime.models[0].name = options.first_name;
  }
  for (size_t at = 0; at + 1 < options.model_overrides.size(); at += 2) {
    engine::add_model_overrides(runtime, options.model_overrides[at],
                                options.model_overrides[at + 1]);
  }
  if (!options.keep_alive.empty()) {
    runtime.keep_alive_seconds = engine::keep_alive_option(options.keep_alive);
    if (!is_on_demand) log::warning("--keep-alive has no effect without --on-demand.");
  }

  std::vector<std::string>& keys = options.server.access.api_keys;
  if (!options.api_key_file.empty()) keys = server::read_key_file(options.api_key_file);
  if (options.api_key.empty()) options.api_key = environment_variable("PLAIT_API_KEY").value_or("");
  if (!options.api_key.empty()) keys.push_back(options.api_key);
  server::serve(options.server, runtime);
}

void generate(const EngineConfig& config, const std::string& prompt,
              const std::vector<std::string>& image_files, const GenerationConfig& settings) {
  const std::vector<Image> images = read_image_files(image_files);
  Engine engine(config);
  Request request =
      engine::Core::of(engine).processor().raw_request(prompt, images, /*add_special_tokens=*/true);
  request.config = settings;
  engine.add_request(std::move(request));
  while (engine.has_work()) {
    for (const RequestOutput& output : engine.step()) {
      if (!output.error.empty()) throw Error(output.error);
      for (const SampleOutput& sample : output.samples) print(sample.text);
    }
  }
  if (stdout_is_terminal()) print("\n");
}

void plan(const EngineConfig& config, bool as_json) {
  const MemoryPlan memory = plan_memory(config);
  if (!as_json) return print(describe(memory) + "\n");
  Json models = Json::array();
  for (const MemoryPlan::Model& model : memory.models) {
    models.push_back({{"name", model.name},
                      {"quantization", model.quantization},
                      {"weights_bytes", model.weights_bytes},
                      {"kv_cache_bytes", model.kv_cache_bytes},
                      {"buffers_bytes", model.buffers_bytes}});
  }
  Json places = Json::array();
  for (const MemoryPlan::Place& place : memory.places) {
    places.push_back({{"device", place.device},
                      {"rank", place.rank},
                      {"layers", place.layers},
                      {"cpu_experts", place.cpu_experts},
                      {"is_shared", place.is_shared},
                      {"budget_bytes", place.budget_bytes},
                      {"weights_bytes", place.weights_bytes},
                      {"kv_cache_bytes", place.kv_cache_bytes},
                      {"buffers_bytes", place.buffers_bytes},
                      {"runtime_bytes", place.runtime_bytes},
                      {"total_bytes", place.total_bytes}});
  }
  print_json({{"budget_bytes", memory.budget_bytes},
              {"weights_bytes", memory.weights_bytes},
              {"kv_cache_bytes", memory.kv_cache_bytes},
              {"buffers_bytes", memory.buffers_bytes},
              {"runtime_bytes", memory.runtime_bytes},
              {"total_bytes", memory.total_bytes},
              {"kv_cache_tokens", memory.kv_cache_tokens},
              {"context_window_size", memory.context_window_size},
              {"max_single_sequence_length", memory.max_single_sequence_length},
              {"max_num_sequence", memory.max_num_sequence},
              {"prefill_chunk_size", memory.prefill_chunk_size},
              {"max_image_tokens", memory.max_image_tokens},
              {"max_images", memory.max_images},
              {"models", models},
              {"places", places}});
}

void convert(const EngineConfig& config, const std::string& folder, const std::string& text_file) {
  const std::string own = text_file.empty() ? "" : read_calibration_text(text_file);
  std::optional<engine::CalibrationText> text;
  if (!text_file.empty()) text = {own, text_file};
  const engine::Conversion result =
      engine::start_again_if_untied([&] { return engine::convert_model(config, folder, text); });
  print(fmt::format("{}: {}, {} of weights, {:.2f} bits each\n", folder, result.quantization,
                    format_bytes(result.weights_bytes),
                    8.0 * result.weights_bytes / result.parameters));
}

void tokenize(const std::string& model, const std::string& file) {
  const formats::ModelFiles files(model);
  if (files.is_folder() && files.find_on_disk(formats::converted::kManifestFile)) {
    formats::converted::check_companions(files, formats::converted::read_manifest(files));
  }
  const auto tokenizer = engine::load_tokenizer(files);
  print_json(tokenizer.encode(file.empty() ? read_stdin() : read_any_text(file), false));
}

void perplexity(const EngineConfig& config, const std::string& file,
                const engine::PerplexitySettings& settings, bool as_json) {
  if (file.empty() && settings.against_logits.empty()) fail<UsageError>("--file is required.");
  const std::string text = file.empty() ? "" : with_unix_line_ends(read_text_file(file));
  const engine::PerplexityResult result = engine::start_again_if_untied(
      [&] { return engine::measure_perplexity(config, text, settings); });
  if (as_json) {
    Json json = {{"perplexity", to_json(result.perplexity)},
                 {"chunks", result.chunks},
                 {"scored_tokens", result.scored_tokens}};
    if (result.against) {
      json["against"] = {{"perplexity", to_json(result.against->perplexity)},
                         {"kl_divergence", to_json(result.against->kl_divergence)},
                         {"same_top_token", result.against->same_top_token}};
    }
    return print_json(json);
  }
  print(fmt::format("perplexity: {:.4f} +/- {:.4f} ({} tokens in {} chunks)\n",
                    result.perplexity.value, result.perplexity.standard_error, result.scored_tokens,
                    result.chunks));
  if (const auto& other = result.against) {
    print(fmt::format(
        "reference at f32: {:.4f} +/- {:.4f}\nKL divergence: {:.6f} +/- {:.6f}\n"
        "same top token: {:.2f}%\n",
        other->perplexity.value, other->perplexity.standard_error, other->kl_divergence.value,
        other->kl_divergence.standard_error, 100 * other->same_top_token));
  }
}

void bench(const EngineConfig& config, const engine::SpeedSettings& settings, bool as_json) {
  // The speed and the roofline are measured in turn, so that each has the whole memory budget.
  const SpeedReport report{config.model, settings, engine::measure_speed(config, settings),
                           engine::measure_roofline(config)};
  print(as_json ? report.json() : report.text());
}

void bench_server(const LoadSettings& settings, bool as_json) {
  const LoadReport report{settings, run_load_test(settings)};
  if (report.result.completed > 0) print(as_json ? report.json() : report.text());
  if (report.result.uncounted_answers > 0) {
    log::warning(
        "{} answers stopped early and came with no usage. Each of their chunks counts as one "
        "token.",
        report.result.uncounted_answers);
  }
  if (!report.result.failures.empty()) throw Error(report.failures());
}

void devices() { print(engine::describe_devices() + "\n"); }

}  // namespace plait::cli
