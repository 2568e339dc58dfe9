#include "formats/packed/float_scheme.h"

#include <cctype>

#include "base/json.h"
#include "formats/packed/compressed_tensors.h"
#include "formats/packed/module_set.h"
#include "formats/packed/nvfp4.h"
#include "formats/unread_keys.h"

namespace plait::formats::packed {
namespace {

constexpr Config::Range kBlockRange{1, 1 << 18};
constexpr int kUsualBlock = 128;

// clang-format off
constexpr HarmlessKey kHarmlessFloatKeys[] = {
    // Activations and the KV cache have their own precision in plait.
    {"activation_*"}, {"act_per_tensor"}, {"kv_cache_*"}, {"config_groups.*put_activations"},
    // The tensors' own types and shapes say these.
    {"fmt"}, {"scale_fmt"}, {"weight_per_tensor"}, {"per_channel"}, {"modules_to_not_convert"},
    {"modules_to_convert"}, {"ignored_layers"}, {"format"}, {"config_groups.*.format"},
    {"config_groups.*.strategy"}, {"config_groups.*_dtype"}, {"group_size"},
    // These describe the quantizer, or choose another engine's kernels.
    {"producer"}, {"provider"}, {"version"}, {"global_compression_ratio"}, {"quant_library"},
    {"dequantize"}, {"config_groups.*.observer*"}, {"config_groups.*.actorder", R"("weight")"},
    {"config_groups.*.actorder", R"("static")"}, {"config_groups.*.actorder", "false"},
    // At other values these mean another kind of weights.
    {"expert_dtype", R"("fp8")"}, {"has_zero_point", "false"}, {"pre_quant_scale", "false"},
    {"config_groups.*.symmetric", "true"}, {"config_groups.*.dynamic", "false"},
    {"quantization_status", R"("compressed")"}, {"quantization_status", R"("frozen")"},
};
// clang-format on

struct FloatRules {
  ModuleSet fp8;
  ModuleSet nvfp4;
  ModuleSet left_out;
  std::vector<ScaleBlock> blocks;
  bool by_parent = false;  // Whether a module's name stands for those inside it too.

  // A rule that names a module comes before one that gives its class.
  std::optional<program::WeightFormat> format_of(const program::Weight& weight) const {
    if (weight.role == program::Weight::Role::vector ||
        weight.role == program::Weight::Role::positions || left_out.names(weight, by_parent)) {
      return std::nullopt;
    }
    if (fp8.names(weight, by_parent)) return program::kQ8;
    if (nvfp4.has_class_of(weight) || nvfp4.names(weight, by_parent))
      return nvfp4_format(weight.columns);
    return fp8.has_class_of(weight) ? std::optional(program::kQ8) : std::nullopt;
  }
};

std::vector<ScaleBlock> read_block(const Config& settings, std::string_view key) {
  const std::vector<int> sizes = settings.integers(key, kBlockRange);
  if (sizes.empty()) return {};
  if (sizes.size() != 2) settings.refuse(key, "must have two sizes");
  return {{sizes[0], sizes[1]}};
}

void check_nvfp4_group(const Config& settings) {
  if (settings.integer("group_size", kBlockRange, kNvfp4Group) != kNvfp4Group) {
    settings.unsupported("group_size", "16 for 4-bit floats");
  }
}

void add_config_group(const Config& group, FloatRules& rules) {
  const Config weights = group.section("weights").value();
  if (weights.text("type", "int") != "float") {
    weights.refuse("type", "must be float in every group, or int in every group");
  }
  const int bits = weights.integer("num_bits", {1, 64}, 8);
  if (bits != 4 && bits != 8) weights.unsupported("num_bits", "4 and 8");
  (bits == 4 ? rules.nvfp4 : rules.fp8).add_all(group, "targets");
  if (bits == 4) return check_nvfp4_group(weights);
  for (const ScaleBlock block : read_block(weights, "block_structure")) {
    rules.blocks.push_back(block);
  }
  if (const int size = weights.integer("group_size", {-1, kBlockRange.max}, -1); size > 0) {
    rules.blocks.push_back({1, size});
  }
}

FloatRules compressed_tensors_rules(const Config& settings) {
  FloatRules rules;
  rules.left_out.add_all(settings, "ignore");
  for (const Config& group : groups_with_weights(settings)) add_config_group(group, rules);
  return rules;
}

std::string modelopt_algorithm(const Config& settings) {
  std::string name = settings.text("quant_algo", "");
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return name;
}

// Returns the set for the modules that have these settings.
ModuleSet& modelopt_set(const Config& settings, FloatRules& rules) {
  const std::string algorithm = modelopt_algorithm(settings);
  if (algorithm == "NVFP4" || algorithm == "W4A16_NVFP4") {
    check_nvfp4_group(settings);
    return rules.nvfp4;
  }
  if (algorithm == "FP8_PB_WO" || algorithm == "FP8_BLOCK_SCALES") {
    const int size = settings.integer("group_size", kBlockRange, kUsualBlock);
    rules.blocks = {{size, size}};
  } else if (algorithm != "FP8" && algorithm != "FP8_PER_CHANNEL_PER_TOKEN") {
    settings.unsupported("quant_algo",
                         "FP8, FP8_PER_CHANNEL_PER_TOKEN, FP8_PB_WO, NVFP4, W4A16_NVFP4, and "
                         "MIXED_PRECISION of those");
  }
  return rules.fp8;
}

FloatRules modelopt_rules(const Config& settings) {
  FloatRules rules{.by_parent = true};
  rules.left_out.add_all(settings, "exclude_modules");
  rules.left_out.add_all(settings, "ignore");
  settings.ignore("config_groups");  // It repeats the rest in compressed-tensors' words.
  const std::string algorithm = modelopt_algorithm(settings);
  if (algorithm.empty()) return rules;
  constexpr const char* kLayers = "quantized_layers";
  if (algorithm != "MIXED_PRECISION") {
    modelopt_set(settings, rules).add("Linear", settings, "quant_algo");
    return rules;
  }
  if (!settings.section(kLayers)) settings.refuse(kLayers, "is missing");
  settings.ignore(kLayers);
  const Json all = settings.to_json();
  for (const auto& layer : all[kLayers].items()) {
    const Config own(layer.value(), "ModelOpt's quantized_layers");
    modelopt_set(own, rules).add(layer.key(), settings, kLayers);
  }
  return rules;
}

FloatRules read_float_rules(const Config& settings) {
  const std::string method = settings.text("quant_method", "modelopt");
  if (method == "compressed-tensors") return compressed_tensors_rules(settings);
  if (method.starts_with("modelopt")) return modelopt_rules(settings);
  FloatRules rules{.blocks = read_scale_blocks(settings)};
  rules.fp8.add("Linear", settings, "quant_method");
  return rules;
}

}  // namespace

bool is_float_method(std::string_view quant_method) {
  return quant_method == "fp8" || quant_method == "fbgemm_fp8" ||
         quant_method == "compressed-tensors" || quant_method.starts_with("modelopt");
}

std::vector<ScaleBlock> read_scale_blocks(const Config& settings) {
  std::vector<ScaleBlock> blocks = read_block(settings, "weight_block_size");
  if (blocks.empty()) blocks.push_back({kUsualBlock, kUsualBlock});
  return blocks;
}

std::optional<Scheme> float_scheme(const Config& settings) {
  if (auto scheme = integer_scheme(settings)) {
    refuse_unread_settings(settings, kHarmlessFloatKeys);
    return scheme;
  }
  const auto rules = std::make_shared<const FloatRules>(read_float_rules(settings));
  refuse_unread_settings(settings, kHarmlessFloatKeys);
  if (rules->nvfp4.empty() && rules->fp8.empty()) return std::nullopt;
  Scheme scheme{.name = "FP8", .floats = program::Quantization::q8, .blocks = rules->blocks};
  if (rules->nvfp4.empty()) return scheme;
  scheme.name = rules->fp8.empty() ? "NVFP4" : "NVFP4+q8";
  scheme.floats = program::Quantization::f16;
  scheme.other_format = [rules](const program::Weight& weight) { return rules->format_of(weight); };
  return scheme;
}

Config with_modelopt_settings(const Config& config, const ModelFiles& files) {
  const std::optional<Config> own = config.section("quantization_config");
  if (own && own->has("quant_method")) return config;
  const auto path = files.find_optional("hf_quant_config.json");
  const auto settings = path ? Config::read(*path).section("quantization") : std::nullopt;
  if (!settings) return config;
  float_scheme(*settings);  // A fault is reported under this file's name.
  Json section = settings->to_json();
  section["quant_method"] = "modelopt";
  return config.with_values(Json{{"quantization_config", section}}.dump());
}

}  // namespace plait::formats::packed
