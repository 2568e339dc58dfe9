#include "cli/command_line.h"

#include <climits>
#include <optional>

#include "base/log.h"
#include "cli/batch.h"
#include "cli/chat.h"
#include "cli/commands.h"
#include "cli/flag_parsing.h"
#include "cli/model_store.h"
#include "engine/loop/request_checks.h"
#include "engine/mlc_options.h"
#include "engine/options.h"
#include "engine/ranks/launch.h"

namespace plait::cli {
namespace {

constexpr const char* kDefaultModel = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
constexpr const char* kModelHelp =
    "A folder, a GGUF file, or a Hugging Face name such as org/name or org/name:Q4_K_M";

// Only one command runs, so they all fill in the same arguments.
struct Arguments {
  std::string model = kDefaultModel;
  Mode mode = Mode::local;  // The command's default.
  std::vector<std::string> overrides;
  std::vector<std::pair<std::string_view, std::string>> engine_flags;
  ServeOptions serve;
  RemoveOptions removal;
  std::string prompt;
  std::optional<std::string> message;
  std::vector<std::string> images;
  api::MediaRules media;
  GenerationConfig generation;
  std::string file;
  std::string output;
  engine::PerplexitySettings perplexity;
  engine::SpeedSettings speed;
  LoadSettings load;
  bool json = false;

  EngineConfig engine_config() const {
    EngineConfig config{.model = model, .mode = mode};
    for (const std::string& list : overrides) engine::apply_overrides(config, list);
    for (const auto& [name, value] : engine_flags) engine::set_option(config, name, value);
    return config;
  }
};

CLI::Option* add_engine_option(CLI::App& command, const engine::Option& option,
                               Arguments& arguments) {
  std::string flags = engine::flag_of(option.name);
  if (!option.alias.empty()) flags += "," + engine::flag_of(option.alias);
  const auto collect = [&arguments, &option](const CLI::results_t& values) {
    for (const std::string& value : values) arguments.engine_flags.emplace_back(option.name, value);
    return true;
  };
  if (option.value.empty()) {
    return command.add_flag_callback(
        flags, [collect] { collect({"true"}); }, std::string(option.help));
  }
  CLI::Option* added =
      command.add_option(flags, CLI::callback_t(collect), std::string(option.help))
          ->type_name(std::string(option.value));
  return option.name == "lora_modules" ? added->expected(1, -1)->allow_extra_args() : added;
}

void add_engine_options(CLI::App& command, Arguments& arguments) {
  const std::string group = "Engine options";
  for (const engine::Option& option : engine::engine_options()) {
    add_engine_option(command, option, arguments)->group(group);
  }
  command
      .add_option("--overrides", arguments.overrides,
                  "The same options as one list; flags win over it")
      ->type_name("\"a=1;b=2\"")
      ->allow_extra_args(false)
      ->group(group);
  for (const engine::Option& option : engine::mlc_options()) {
    add_engine_option(command, option, arguments)->group("For MLC-LLM's command lines");
  }
}

// Leaves out those that the command has as flags of its own.
void add_request_defaults(CLI::App& command, Arguments& arguments) {
  for (const engine::Option& option : engine::request_default_options()) {
    if (command.get_option_no_throw(engine::flag_of(option.name)) != nullptr) continue;
    add_engine_option(command, option, arguments)->group("Defaults for requests");
  }
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& help,
                      std::function<void()> action) {
  CLI::App& command = *app.add_subcommand(name, help)->callback(std::move(action));
  const auto set_level = [](const std::string& level) { log::set_level(log::level_named(level)); };
  command
      .add_option_function<std::string>("--log-level", set_level,
                                        "What reaches stderr (default info)")
      ->type_name("debug|info|warning|error|off");
  return command;
}

CLI::App& add_model_command(CLI::App& app, const std::string& name, const std::string& help,
                            Arguments& arguments,
                            const std::function<void(const EngineConfig&)>& action) {
  CLI::App& command = add_command(app, name, help, [&arguments, action, name] {
    engine::check_ranges(arguments.generation);  // Fail before minutes of downloading and loading.
    const bool is_batch_job = name == "generate" && !arguments.file.empty();
    if (!is_batch_job && !arguments.engine_config().lora_modules.empty()) {
      fail<UsageError>("--lora-modules is for requests that name a model. Here, use --lora DIR.");
    }
    engine::run_on_ranks(arguments.engine_config(), action);
  });
  command.add_option("MODEL", arguments.model, kModelHelp)->required();
  add_engine_options(command, arguments);
  return command;
}

void add_access_flags(CLI::App& command, ServeOptions& options) {
  server::AccessRules& access = options.server.access;
  for (CLI::Option* option :
       {add_name(command, "--api-key", options.api_key,
                 "The bearer token that clients must send (default: $PLAIT_API_KEY)"),
        add_name(command, "--api-key-file", options.api_key_file,
                 "More keys, one on each line. They share no cached prefix or stored response")
            ->type_name("FILE"),
        add_list(command, "--allowed-hosts", access.hosts,
                 "More names that the server answers to, or * (default: localhost's)"),
        add_list(command, "--allow-origins", access.origins,
                 "Web pages that may call the server, or * (default: only its own)"),
        add_list(command, "--allow-methods", access.methods, "What they may use (default *)"),
        add_list(command, "--allow-headers", access.headers, "What they may send (default *)"),
        command.add_flag("--allow-credentials", access.credentials, "Let them send cookies")}) {
    option->group("Access");
  }
}

void add_media_flags(CLI::App& command, api::MediaRules& rules) {
  add_list(command, "--allowed-media-domains", rules.domains,
           "Hosts that requests may have images fetched from (default: none)")
      ->expected(1, -1)
      ->allow_extra_args()
      ->group("Access");
  add_name(command, "--allowed-local-media-path", rules.folder,
           "A folder whose images requests may name by file:// URLs (default: none)")
      ->type_name("DIR")
      ->group("Access");
}

CLI::Option* add_image_flag(CLI::App& command, Arguments& arguments, const std::string& help) {
  return command.add_option("--image", arguments.images, help + "; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
}

void add_several_models_flags(CLI::App& command, ServeOptions& options) {
  for (CLI::Option* option :
       {command.add_flag("--on-demand", options.runtime.on_demand,
                         "Also serve any model that `plait list` shows, when a request names it"),
        command.add_flag("--allow-pull", options.runtime.allow_pull,
                         "The same, and download a model that is not on this machine"),
        add_name(command, "--keep-alive", options.keep_alive,
                 "Unload such a model once it is idle this long; -1 never does (default: 5m)")
            ->type_name("TIME"),
        command
            .add_option("--model-overrides", options.model_overrides,
                        "Engine options, or served_model_name, for one model; may be repeated")
            ->type_size(2)
            ->allow_extra_args(false)
            ->type_name("MODEL \"a=1;b=2\"")}) {
    option->group("Several models");
  }
}

void add_serve(CLI::App& app, Arguments& arguments) {
  ServeOptions& options = arguments.serve;
  CLI::App& command =
      add_model_command(app, "serve", "Serve models over OpenAI's HTTP API", arguments, {});
  command.callback([&] {
    if (!options.models.empty()) arguments.model = options.models.front();
    engine::run_on_ranks(arguments.engine_config(),
                         [&](const EngineConfig& config) { serve(config, options); });
  });
  command.remove_option(command.get_option("MODEL"));
  command.add_option("MODEL", options.models, kModelHelp)->default_str(kDefaultModel);
  server::ServerConfig& server = options.server;
  command.add_option("--host", server.host, "The address to listen on")->capture_default_str();
  add_number(command, "--port", server.port, "The port to listen on; 0 takes a free one")
      ->check(CLI::Range(0, 65535).description(""));
  command.add_option("--served-model-name", options.first_name,
                     "What replies call the first model");
  command.add_flag_callback(
      "--no-metrics", [&server] { server.metrics = false; }, "Turn /metrics off");
  add_number(command, "--max-queue-length", server.max_queue_length,
             "Samples that may run or wait; past that, requests get a 429")
      ->check(CLI::Range(1, INT_MAX).description(""));
  add_several_models_flags(command, options);
  add_access_flags(command, options);
  add_media_flags(command, server.media);
}

void add_sampling_flags(CLI::App& command, GenerationConfig& settings) {
  add_number(command, "--max-tokens", settings.max_tokens,
             "Maximum tokens to generate (default: all that fit)");
  add_number(command, "--temperature", settings.temperature, "0 is greedy (default: the model's)");
  add_number(command, "--top-p", settings.top_p,
             "Sample from the likeliest tokens that add up to this");
  add_number(command, "--top-k", settings.top_k, "Sample from this many of the likeliest tokens");
  add_number(command, "--min-p", settings.min_p,
             "Leave out tokens below this fraction of the likeliest");
  add_number(command, "--repetition-penalty", settings.repetition_penalty,
             "Above 1, discourages repeats");
  add_number(command, "--seed", settings.seed,
             "Makes the output repeatable (default: a random one)");
  command.add_option("--stop", settings.stop, "End before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--ignore-eos", settings.ignore_eos, "Run past the model's end tokens");
}

void add_chat(CLI::App& app, Arguments& arguments) {
  const auto action = [&](const EngineConfig& config) {
    const ChatSettings settings{arguments.generation, arguments.prompt, arguments.images};
    arguments.message ? chat_once(config, settings, *arguments.message) : chat(config, settings);
  };
  CLI::App& command =
      add_model_command(app, "chat", "Talk with a model in the terminal", arguments, action);
  command.preparse_callback([&](size_t /*count*/) { arguments.mode = Mode::interactive; });
  command.get_option("MODEL")->required(false)->capture_default_str();
  command.add_option_function<std::string>(
      "PROMPT", [&](const std::string& text) { arguments.message = text; },
      "Answer this and leave. Piped text goes before it, and - sends that text alone");
  command.add_option("--system", arguments.prompt, "The system prompt (default: the model's)");
  add_image_flag(command, arguments, "An image for the first message");
  add_sampling_flags(command, arguments.generation);
}

void add_generate(CLI::App& app, Arguments& arguments) {
  const auto action = [&](const EngineConfig& config) {
    const CLI::App& command = *app.get_subcommand("generate");
    if (command.count("--input") > 0) {
      return run_batch(config, arguments.generation, arguments.media, arguments.file,
                       arguments.output);
    }
    if (command.count("--prompt") == 0) {
      throw UsageError("generate needs a --prompt, or a batch job's --input and --output.");
    }
    generate(config, arguments.prompt, arguments.images, arguments.generation);
  };
  CLI::App& command = add_model_command(
      app, "generate", "Print a prompt's raw continuation, or run a batch job", arguments, action);
  CLI::Option* prompt = command.add_option("--prompt", arguments.prompt, "The text to continue");
  CLI::Option* input = add_name(command, "--input", arguments.file, "A request on each line");
  CLI::Option* output = add_name(command, "--output", arguments.output,
                                 "A record for each request; a job that was stopped goes on");
  input->type_name("F.jsonl")->excludes(prompt)->needs(output);
  output->type_name("G.jsonl")->needs(input);
  add_image_flag(command, arguments, "An image for the prompt")->excludes(input);
  add_media_flags(command, arguments.media);
  add_sampling_flags(command, arguments.generation);
}

void add_plan(CLI::App& app, Arguments& arguments) {
  add_model_command(app, "plan", "Show the memory that a model would take; needs no weights",
                    arguments, {})
      .callback([&] { plan(arguments.engine_config(), arguments.json); })  // It starts no ranks.
      ->add_flag("--json", arguments.json, "Print JSON");
}

void add_convert(CLI::App& app, Arguments& arguments) {
  CLI::App& command = add_command(app, "convert", "Quantize a model once, for instant starts", [&] {
    convert(arguments.engine_config(), arguments.output, arguments.file);
  });
  command.add_option("MODEL", arguments.model, kModelHelp)->required();
  add_name(command, "-o,--output", arguments.output, "A new or empty folder")
      ->type_name("DIR")
      ->required();
  add_name(command, "--calibrate", arguments.file,
           "A text like those that the model will read (default: a mixed one)");
  for (const engine::Option& option : engine::engine_options()) {
    if (option.name == "quantization" || option.name == "lora" || option.name == "threads" ||
        option.name == "memory_limit" || option.name == "mmproj" || option.name == "text_only") {
      add_engine_option(command, option, arguments);
    }
  }
}

void add_store_commands(CLI::App& app, Arguments& arguments) {
  CLI::App& pulling = add_command(app, "pull", "Download a model, and convert it for quick starts",
                                  [&] { pull(arguments.engine_config()); });
  pulling.add_option("MODEL", arguments.model, "A Hugging Face name or link")->required();
  for (const engine::Option& option : engine::engine_options()) {
    if (option.name == "quantization" || option.name == "threads" ||
        option.name == "memory_limit" || option.name == "mmproj" || option.name == "text_only") {
      add_engine_option(pulling, option, arguments);
    }
  }
  add_command(app, "list", "Show the models on this machine, and their sizes", [&] {
    list_models(arguments.json);
  }).add_flag("--json", arguments.json, "Print JSON");
  CLI::App& removing = add_command(app, "rm", "Free the disk that a model takes",
                                   [&] { remove_model(arguments.model, arguments.removal); });
  removing.add_option("MODEL", arguments.model, "A name that `plait list` shows")->required();
  removing.add_flag("-y,--yes", arguments.removal.is_confirmed,
                    "Do not ask, even if another tool or a running server uses it");
  removing.add_flag("--converted", arguments.removal.only_converted,
                    "Remove only plait's converted copies, and keep the download");
}

void add_tokenize(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_command(app, "tokenize", "Print a text's token ids; needs only the tokenizer",
                  [&] { tokenize(arguments.model, arguments.file); });
  command.add_option("MODEL", arguments.model, kModelHelp)->required();
  add_name(command, "--file", arguments.file, "The text (default: stdin)");
}

void add_perplexity(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_model_command(app, "perplexity", "Measure how well a model predicts a text", arguments,
                        [&](const EngineConfig& config) {
                          perplexity(config, arguments.file, arguments.perplexity, arguments.json);
                        });
  add_name(command, "--file", arguments.file, "The text");
  add_number(command, "--chunks", arguments.perplexity.chunks, "Maximum 512-token windows to score")
      ->check(CLI::Range(1, INT_MAX).description(""));
  add_name(command, "--against", arguments.perplexity.against,
           "Also give the KL divergence from this model at f32")
      ->type_name("MODEL");
  add_name(command, "--against-logits", arguments.perplexity.against_logits,
           "Take the text and the baseline from llama-perplexity's --kl-divergence-base file")
      ->excludes("--file", "--against");
  command.add_flag("--json", arguments.json, "Print JSON");
}

void run_bench(const CLI::App& command, const EngineConfig& config, const Arguments& arguments) {
  const bool has_model = command.count("MODEL") > 0;
  if (command.count("--url") == 0) {
    if (!has_model) throw UsageError("bench needs a MODEL to run, or a server's --url.");
    return bench(config, arguments.speed, arguments.json);
  }
  if (!arguments.engine_flags.empty() || !arguments.overrides.empty())
    throw UsageError("Engine options have no effect with --url. Give them to the server.");
  LoadSettings load = arguments.load;
  if (has_model) load.model = arguments.model;
  load.prompt_tokens = arguments.speed.prompt_tokens;
  load.max_tokens = arguments.speed.decode_tokens;
  load.n = arguments.speed.n;
  bench_server(load, arguments.json);
}

void add_bench(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      add_model_command(app, "bench", "Measure a model's speed here, or load-test a server",
                        arguments, [&](const EngineConfig& config) {
                          run_bench(*app.get_subcommand("bench"), config, arguments);
                        });
  command.get_option("MODEL")->required(false);
  engine::SpeedSettings& speed = arguments.speed;
  add_number(command, "--prompt-tokens", speed.prompt_tokens, "The prompt's length");
  add_number(command, "--new-tokens", speed.decode_tokens, "Tokens to decode in each sample");
  add_number(command, "--n", speed.n, "Samples that share the prompt");
  command.add_flag("--json", arguments.json, "Print JSON");

  LoadSettings& load = arguments.load;
  const std::string group = "Load test";
  CLI::Option* url =
      command
          .add_option("--url", load.url, "An OpenAI-compatible server. MODEL is its model's name")
          ->group(group);
  for (CLI::Option* option :
       {add_number(command, "--repeats", speed.repeats, "Runs to take the median of"),
        add_number(command, "--depths", speed.depths, "Also decode after this many tokens")
            ->type_name("N,N"),
        add_number(command, "--step-tokens", speed.step_tokens,
                   "Also time steps of this many tokens, such as 1,2,4,8,16")
            ->type_name("N,N")}) {
    option->excludes(url);
  }
  for (CLI::Option* option :
       {add_number(command, "--clients", load.clients, "Requests under way at once"),
        add_number(command, "--requests", load.requests, "Requests in all (default: 4 a client)"),
        command.add_option("--api-key", load.api_key, "Sent as a bearer token"),
        add_number(command, "--timeout", load.timeout_seconds, "Seconds that a request may take"),
        add_number(command, "--seed", load.seed, "Makes the prompts repeatable"),
        command.add_option("--extra-body", load.extra_body, "More fields for each request")
            ->type_name("JSON")}) {
    option->needs(url)->group(group);
  }
}

}  // namespace

void run_command_line(std::vector<std::string> words) {
  CLI::App app("Runs and serves large language models.", "plait");
  app.allow_windows_style_options(false);  // It would take the path /models for a flag.
  app.set_version_flag("--version", "plait " PLAIT_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(36);
  Arguments arguments;
  add_serve(app, arguments);
  add_chat(app, arguments);
  add_generate(app, arguments);
  add_store_commands(app, arguments);
  add_plan(app, arguments);
  add_convert(app, arguments);
  add_tokenize(app, arguments);
  add_perplexity(app, arguments);
  add_bench(app, arguments);
  add_command(app, "devices", "List the hardware that plait can use", devices);
  for (const char* name : {"serve", "chat", "generate", "plan"}) {
    for (CLI::App* command :
         app.get_subcommands([&](CLI::App* each) { return each->get_name() == name; })) {
      add_request_defaults(*command, arguments);
    }
  }
  parse_and_run(app, std::move(words));
}

}  // namespace plait::cli
