#include "engine/options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>

#include "base/decimal.h"
#include "base/error.h"
#include "base/log.h"
#include "base/platform.h"
#include "base/process.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/mlc_options.h"
#include "engine/request_defaults.h"

namespace plait::engine {
namespace {

constexpr std::string_view kModes = "local|interactive|server";
constexpr std::string_view kDevices = kIsWeb ? "auto|cpu|webgpu" : "auto|cpu|vulkan[:N]|cuda[:N]";
constexpr std::string_view kQuantizations = "f32|f16|q8|q4|q2|q3|q5|q6";
constexpr std::string_view kKvCacheDtypes = "f32|f16|q8";
constexpr std::string_view kPrefixCacheModes = "radix|disable";
constexpr std::string_view kSpeculativeModes = "disable|small_draft|eagle|medusa|ngram|mtp";

// A parser throws this, to say what kind of value it wanted.
struct Expected {
  std::string what;
};

// Removes the text up to the first separator, and the separator, and returns the former.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

// `choices` names the enumerators in order.
template <class Enum>
Enum choice(std::string_view text, std::string_view choices) {
  std::string_view rest = choices;
  for (int index = 0; !rest.empty(); ++index) {
    if (take_until(rest, '|') == text) return static_cast<Enum>(index);
  }
  throw Expected{fmt::format("one of {}", choices)};
}

template <class Number>
Number number(std::string_view text) {
  Number value{};
  const auto [end, error] = from_decimal(text, value);
  if (error == std::errc::result_out_of_range) throw Expected{"a smaller number"};
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Expected{std::is_integral_v<Number> ? "a whole number" : "a number"};
  }
  return value;
}

template <auto member>
void parse_count(EngineConfig& config, std::string_view text) {
  config.*member = number<int>(text);
}

template <auto member>
void parse_text(EngineConfig& config, std::string_view text) {
  config.*member = text;
}

template <auto member>
void parse_default(EngineConfig& config, std::string_view text) {
  auto& value = config.request_defaults.*member;
  value = number<typename std::remove_reference_t<decltype(value)>::value_type>(text);
}

bool truth(std::string_view text) {
  if (text == "true" || text == "True" || text == "on" || text == "1") return true;
  if (text == "false" || text == "False" || text == "off" || text == "0") return false;
  throw Expected{"true or false"};
}

void parse_quantization(EngineConfig& config, std::string_view text) {
  const std::optional<Quantization> alias = mlc_quantization(text);
  config.quantization = alias ? *alias : choice<Quantization>(text, kQuantizations);
}

template <auto member>
void parse_size(EngineConfig& config, std::string_view text) {
  config.*member = parse_bytes(text);
  if (!(config.*member)) throw Expected{"a size such as 8GiB or 512MiB"};
}

// No shell expands a ~ that follows "=", and a program has no shell.
std::string with_home_expanded(std::string_view path) {
  return path.starts_with('~') ? expand_path(std::string(path)) : std::string(path);
}

void add_lora_module(EngineConfig& config, std::string_view text) {
  const std::string_view name = take_until(text, '=');
  if (name.empty() || text.empty()) throw Expected{"NAME=DIR, such as sql=./my-adapter"};
  config.lora_modules.push_back({std::string(name), with_home_expanded(text)});
}

constexpr std::array kOptions = {
    Option{"mode", "", kModes,
           "Fills in unset sizes: for a few users, one or many (default: local; for chat, "
           "interactive)",
           [](EngineConfig& config, std::string_view text) {
             config.mode = choice<Mode>(text, kModes);
           }},
    Option{"device", "", kDevices, "Where the model runs (default: auto)",
           parse_text<&EngineConfig::device>},
    Option{
        "quantization", "", kQuantizations,
        "Format of the weights (default: a quantized file's own; q8 under 3B parameters; else q4; "
        "fewer bits, down to q3, if it would not fit)",
        parse_quantization},
    Option{"kv_cache_dtype", "", kKvCacheDtypes,
           "Format of the KV cache; q8 halves it (default: f32 with f32 weights, else f16)",
           [](EngineConfig& config, std::string_view text) {
             config.kv_cache_dtype = choice<KvCacheDtype>(text, kKvCacheDtypes);
           }},
    Option{"lora", "lora_adapter", "DIR", "A PEFT LoRA adapter to merge into the model",
           [](EngineConfig& config, std::string_view text) {
             if (text.empty()) throw Expected{"a folder or a Hugging Face name"};
             config.lora = text;
           }},
    Option{"mmproj", "", "FILE", "A GGUF model's vision tower, if it is not found beside the model",
           [](EngineConfig& config, std::string_view text) {
             if (text.empty()) throw Expected{"a GGUF file"};
             config.mmproj = text;
           }},
    Option{"lora_modules", "", "NAME=DIR", "PEFT LoRA adapters that requests choose by `model`",
           add_lora_module},
    Option{"max_num_sequence", "", "N", "Maximum samples that run at once; the rest wait",
           parse_count<&EngineConfig::max_num_sequence>},
    Option{"max_total_sequence_length", "max_total_seq_length", "TOKENS",
           "Size of the KV cache, which all requests share",
           parse_count<&EngineConfig::max_total_sequence_length>},
    Option{"context_window_size", "max_single_sequence_length", "TOKENS",
           "Longest prompt plus answer (default: the model's, if it fits)",
           parse_count<&EngineConfig::context_window_size>},
    Option{"prefill_chunk_size", "", "TOKENS",
           "Maximum tokens in one step (default: 512, or up to 2048 on a graphics card)",
           parse_count<&EngineConfig::prefill_chunk_size>},
    Option{"sliding_window_size", "", "TOKENS",
           "Keep only this many tokens of each sequence, which may then run past the model's "
           "context (default: all)",
           parse_count<&EngineConfig::sliding_window_size>},
    Option{"attention_sink_size", "", "TOKENS",
           "Of those, this many are the sequence's first; most models need 4 (default: 0)",
           parse_count<&EngineConfig::attention_sink_size>},
    Option{
        "max_image_tokens", "image_max_tokens", "TOKENS",
        "An image that would take more is scaled down (default: 4096, or fewer if memory is short)",
        parse_count<&EngineConfig::max_image_tokens>},
    Option{"max_images", "", "N", "Maximum images in one request (default: 100)",
           parse_count<&EngineConfig::max_images>},
    Option{"text_only", "language_model_only", "", "Leave out the vision tower, and refuse images",
           [](EngineConfig& config, std::string_view text) { config.text_only = truth(text); }},
    Option{"gpu_layers", "", "N",
           "Layers on the GPU, with the rest on the CPU (default: as many as fit)",
           parse_count<&EngineConfig::gpu_layers>},
    Option{"cpu_experts", "", "N",
           "Layers on the GPU whose experts stay on the CPU (default: as few as must)",
           parse_count<&EngineConfig::cpu_experts>},
    Option{"gpu_memory_utilization", "", "FRACTION",
           "Fraction of a GPU's memory to use (default: 0.85)",
           [](EngineConfig& config, std::string_view text) {
             config.gpu_memory_utilization = number<double>(text);
           }},
    Option{"memory_limit", "", "SIZE",
           "Maximum host memory to use, such as 8GiB (default: what is free)",
           parse_size<&EngineConfig::memory_limit>},
    Option{"threads", "", "N", "CPU threads (default: one for each usable core)",
           parse_count<&EngineConfig::threads>},
    Option{"prefix_cache_mode", "", kPrefixCacheModes,
           "Whether requests reuse each other's prefixes (default: radix, which does)",
           [](EngineConfig& config, std::string_view text) {
             config.prefix_cache_mode = choice<PrefixCacheMode>(text, kPrefixCacheModes);
           }},
    Option{"prefix_cache_dir", "", "DIR", "Also keep prefixes there, for later runs (default: off)",
           [](EngineConfig& config, std::string_view text) {
             if (text.empty()) throw Expected{"a folder"};
             config.prefix_cache_dir = with_home_expanded(text);
           }},
    Option{"prefix_cache_size", "", "SIZE", "Maximum size of that folder (default: 8GiB)",
           parse_size<&EngineConfig::prefix_cache_size>},
    Option{"speculative_mode", "", kSpeculativeModes,
           "How tokens are drafted (default: by the additional model, or else mtp or ngram)",
           [](EngineConfig& config, std::string_view text) {
             config.speculative_mode = choice<SpeculativeMode>(text, kSpeculativeModes);
           }},
    Option{"additional_models", "", "MODEL", "The draft model or draft head",
           [](EngineConfig& config, std::string_view text) {
             config.additional_models = {std::string(without_mlc_library(text))};
           }},
    Option{"spec_draft_length", "", "N", "Tokens drafted for each step (default: 0, adaptive)",
           parse_count<&EngineConfig::spec_draft_length>},
    Option{"spec_tree_width", "", "N", "Most paths in a tree of drafts (default: 0, adaptive)",
           parse_count<&EngineConfig::spec_tree_width>},
    Option{"tensor_parallel_shards", "", "N", "Processes to split the model over (default: 1)",
           parse_count<&EngineConfig::tensor_parallel_shards>},
    Option{"embedding_model", "", "MODEL", "An embedding model to serve beside the main one",
           parse_text<&EngineConfig::embedding_model>},
    Option{"chat_template", "", "FILE",
           "A Jinja chat template, or a file of one, to use instead of the model's",
           parse_text<&EngineConfig::chat_template>},
    Option{"generation_config", "", "auto|none|FILE",
           "Sampling defaults: the model's own, none, or a generation_config.json (default: auto)",
           parse_text<&EngineConfig::generation_config>},
};

constexpr std::array kDefaultOptions = {
    Option{"temperature", "", "N", "0 is greedy", parse_default<&RequestDefaults::temperature>},
    Option{"top_p", "", "N", "Sample from the likeliest tokens that add up to this",
           parse_default<&RequestDefaults::top_p>},
    Option{"top_k", "", "N", "Sample from this many of the likeliest tokens",
           parse_default<&RequestDefaults::top_k>},
    Option{"min_p", "", "N", "Leave out tokens below this fraction of the likeliest",
           parse_default<&RequestDefaults::min_p>},
    Option{"repetition_penalty", "", "N", "Above 1, discourages repeats",
           parse_default<&RequestDefaults::repetition_penalty>},
    Option{"presence_penalty", "", "N", "Above 0, discourages tokens that the answer has",
           parse_default<&RequestDefaults::presence_penalty>},
    Option{"frequency_penalty", "", "N", "The same, for each time that it has them",
           parse_default<&RequestDefaults::frequency_penalty>},
    Option{"max_tokens", "", "N", "Maximum tokens in an answer",
           parse_default<&RequestDefaults::max_tokens>},
    Option{"thinking_token_budget", "", "N", "Maximum tokens of thinking before an answer",
           parse_default<&RequestDefaults::thinking_token_budget>},
    Option{"enable_thinking", "", "true|false", "Whether the model thinks before it answers",
           [](EngineConfig& config, std::string_view text) {
             config.request_defaults.enable_thinking = truth(text);
           }},
    Option{"chat_template_kwargs", "default_chat_template_kwargs", "JSON",
           "Variables for the chat template",
           [](EngineConfig& config, std::string_view text) {
             config.request_defaults.template_kwargs_json = text;
           }},
    Option{"auto_truncate", "", "", "Cut an embedding's input that is too long",
           [](EngineConfig& config, std::string_view text) { config.auto_truncate = truth(text); }},
};

void check_option_range(std::string_view name, std::optional<std::int64_t> value, std::int64_t min,
                        std::int64_t max) {
  if (value && (*value < min || *value > max)) {
    fail<UsageError>("{} must be from {} to {}, not {}.", flag_of(name), format_count(min),
                     format_count(max), *value);
  }
}

void check_speculation(const EngineConfig& config) {
  const size_t models = config.additional_models.size();
  const bool disabled = config.speculative_mode == SpeculativeMode::disable;
  const bool needs_model = !disabled && !drafts_by_ngram(config);
  if (models > 1) {
    fail<UsageError>("--additional-models names {} models, but only one can draft.", models);
  }
  if (needs_model && (models == 0 || config.additional_models[0].empty())) {
    fail<UsageError>(
        "This --speculative-mode needs a draft model or head. Name it with --additional-models, or "
        "use --speculative-mode ngram, which needs none.");
  }
  if (!needs_model && models > 0) {
    fail<UsageError>(
        "This --speculative-mode has no use for --additional-models. Leave out one of the two.");
  }
  if (disabled && config.spec_draft_length > 0) {
    fail<UsageError>(
        "--spec-draft-length is set, but speculation is disabled. Leave it out, or use "
        "--speculative-mode ngram.");
  }
}

void check_lora_modules(const EngineConfig& config) {
  const std::vector<LoraModule>& modules = config.lora_modules;
  for (const LoraModule& module : modules) {
    if (module.name.empty() || module.path.empty()) {
      fail<UsageError>("Each of --lora-modules needs a name and a folder.");
    }
    if (std::ranges::count(modules, module.name, &LoraModule::name) > 1 ||
        module.name == config.model) {
      fail<UsageError>("Two models are named {}. Rename the one in --lora-modules.", module.name);
    }
  }
}

void check_disk_cache(const EngineConfig& config) {
  constexpr std::int64_t kMinBytes = 64 * kKiB;
  if (config.prefix_cache_dir.empty() && config.prefix_cache_size) {
    fail<UsageError>("--prefix-cache-size limits --prefix-cache-dir. Give that too.");
  }
  if (!config.prefix_cache_dir.empty() && config.prefix_cache_mode == PrefixCacheMode::disable) {
    fail<UsageError>("--prefix-cache-dir is set, but the prefix cache is disabled. Leave out one.");
  }
  if (config.prefix_cache_size.value_or(kMinBytes) < kMinBytes) {
    fail<UsageError>(
        "--prefix-cache-size is {} bytes, which holds no prefix. Give a size such as 8GiB.",
        *config.prefix_cache_size);
  }
}

void check_device(std::string_view device) {
  if (device == "auto" || device == "cpu" || device == "cpu:0") return;
  std::string_view index = device;
  const std::string_view kind = take_until(index, ':');
  if ((kIsWeb ? kind != "webgpu" : kind != "vulkan" && kind != "cuda") ||
      index.find_first_not_of("0123456789") != std::string_view::npos) {
    fail<UsageError>("--device takes one of {}, not \"{}\".", kDevices, device);
  }
}

}  // namespace

std::span<const Option> engine_options() { return kOptions; }
std::span<const Option> request_default_options() { return kDefaultOptions; }

std::string flag_of(std::string_view name) {
  std::string flag = fmt::format("--{}", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string_view name_of(Quantization quantization) {
  std::string_view rest = kQuantizations;
  for (int index = 0; index < static_cast<int>(quantization); ++index) take_until(rest, '|');
  return take_until(rest, '|');
}

void set_option(EngineConfig& config, std::string_view name, std::string_view text) {
  const std::string flag = flag_of(name);
  for (const std::span<const Option> table :
       {engine_options(), request_default_options(), mlc_options()}) {
    for (const Option& option : table) {
      if (flag != flag_of(option.name) && (option.alias.empty() || flag != flag_of(option.alias)))
        continue;
      if (option.parse == nullptr) return log::warning("{} has no effect: {}.", flag, option.help);
      try {
        return option.parse(config, text);
      } catch (const Expected& expected) {
        fail<UsageError>("{} takes {}, not \"{}\".", flag, expected.what, text);
      }
    }
  }
  std::string names;
  for (const std::span<const Option> table : {engine_options(), request_default_options()}) {
    for (const Option& option : table)
      names += fmt::format("{}{}", names.empty() ? "" : ", ", option.name);
  }
  fail<UsageError>("There is no engine option \"{}\". The options are {}.", name, names);
}

void apply_overrides(EngineConfig& config, std::string_view overrides) {
  while (!overrides.empty()) {
    std::string_view assignment = trim(take_until(overrides, ';'));
    if (assignment.empty()) continue;
    if (assignment.find('=') == std::string_view::npos) {
      fail<UsageError>("--overrides takes \"name=value;name=value\", but \"{}\" has no value.",
                       assignment);
    }
    const std::string_view name = trim(take_until(assignment, '='));
    set_option(config, name, trim(assignment));
  }
}

bool drafts_by_ngram(const EngineConfig& config) {
  if (!config.speculative_mode) return config.additional_models.empty();
  return config.speculative_mode == SpeculativeMode::ngram ||
         config.speculative_mode == SpeculativeMode::mtp;
}

void check_config(const EngineConfig& config) {
  if (config.model.empty()) fail<UsageError>("No model was named.");
  check_option_range("max_num_sequence", config.max_num_sequence, 1, 1 << 16);
  check_option_range("max_total_sequence_length", config.max_total_sequence_length, 1,
                     kMaxPoolTokens);
  check_option_range("context_window_size", config.context_window_size, 1, kMaxPoolTokens);
  check_option_range("prefill_chunk_size", config.prefill_chunk_size, 1, 1 << 20);
  if (config.sliding_window_size != -1) {
    check_option_range("sliding_window_size", config.sliding_window_size, 1, kMaxPoolTokens);
  }
  check_option_range("attention_sink_size", config.attention_sink_size, -1, kMaxPoolTokens);
  check_option_range("max_image_tokens", config.max_image_tokens, 1, 1 << 20);
  check_option_range("max_images", config.max_images, 1, 1 << 16);
  check_option_range("threads", config.threads, 1, 1024);
  check_option_range("spec_draft_length", config.spec_draft_length, 0, kMaxDrafts);
  check_option_range("spec_tree_width", config.spec_tree_width, 0, kMaxDrafts);
  check_option_range("tensor_parallel_shards", config.tensor_parallel_shards, 1, 1024);
  if (config.memory_limit && *config.memory_limit <= 0)
    fail<UsageError>("--memory-limit must be above 0.");
  if (const auto used = config.gpu_memory_utilization; used && !(*used > 0 && *used <= 1)) {
    fail<UsageError>("--gpu-memory-utilization must be above 0 and at most 1, not {}.", *used);
  }
  check_option_range("gpu_layers", config.gpu_layers, 0, 1 << 20);
  check_option_range("cpu_experts", config.cpu_experts, 0, 1 << 20);
  check_device(config.device);
  check_speculation(config);
  check_lora_modules(config);
  check_disk_cache(config);
  check_request_defaults(config.request_defaults);
}

}  // namespace plait::engine
