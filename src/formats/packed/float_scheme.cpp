#include "formats/packed/float_scheme.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/json.h"
#include "formats/name_pattern.h"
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

// Some of a model's modules: by class, name, parent's name, wildcard or regular expression.
class ModuleSet {
 public:
  void add(const std::string& entry, const Config& settings, std::string_view key) {
    if (entry.starts_with("re:")) {
      expressions_.emplace_back(entry.substr(3), settings, key);
    } else if (entry.find('*') != entry.npos) {
      wildcards_.push_back(entry);
    } else {
      names_.insert(entry);
    }
  }
  void add_all(const Config& settings, std::string_view key) {
    for (const std::string& entry : settings.texts(key)) add(entry, settings, key);
  }

  bool empty() const { return names_.empty() && wildcards_.empty() && expressions_.empty(); }

  bool has_class_of(const program::Weight& weight) const {
    const std::string& name = weight.tensor.name;
    const bool is_linear = weight.role == program::Weight::Role::projection ||
                           name == "lm_head.weight" || name == "embed_out.weight";
    return names_.contains(is_linear ? "Linear" : "Embedding");
  }

  bool names(const program::Weight& weight, bool by_parent) const {
    for (const std::string& tensor : spellings_of(weight.tensor.name)) {
      const std::string_view module = std::string_view(tensor).substr(0, tensor.rfind('.'));
      for (size_t end = tensor.find('.'); end != tensor.npos; end = tensor.find('.', end + 1)) {
        if ((by_parent || end == module.size()) && names_.contains(module.substr(0, end)))
          return true;
      }
      const auto fits = [&](const std::string& each) { return matches_wildcard(each, module); };
      const auto matches = [&](const NamePattern& each) { return each.matches_start_of(module); };
      if (std::ranges::any_of(wildcards_, fits) || std::ranges::any_of(expressions_, matches)) {
        return true;
      }
    }
    return false;
  }

 private:
  std::set<std::string, std::less<>> names_;
  std::vector<std::string> wildcards_;
  std::vector<NamePattern> expressions_;
};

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
  const std::optional<Config> weights = group.section("weights");
  if (!weights) return group.ignore("targets");
  if (weights->text("type", "int") != "float") {
    weights->unsupported("type", "float. Or name the original model, or its AWQ or GPTQ version");
  }
  const int bits = weights->integer("num_bits", {1, 64}, 8);
  if (bits != 4 && bits != 8) weights->unsupported("num_bits", "4 and 8");
  (bits == 4 ? rules.nvfp4 : rules.fp8).add_all(group, "targets");
  if (bits == 4) return check_nvfp4_group(*weights);
  for (const ScaleBlock block : read_block(*weights, "block_structure")) {
    rules.blocks.push_back(block);
  }
  if (const int size = weights->integer("group_size", {-1, kBlockRange.max}, -1); size > 0) {
    rules.blocks.push_back({1, size});
  }
}

FloatRules compressed_tensors_rules(const Config& settings) {
  FloatRules rules;
  rules.left_out.add_all(settings, "ignore");
  if (const auto sparsity = settings.section("sparsity_config")) {
    if (sparsity->text("format", "dense") != "dense") sparsity->unsupported("format", "dense");
    settings.ignore("sparsity_config");
  }
  const std::optional<Config> groups = settings.section("config_groups");
  const Json listed = groups ? groups->to_json() : Json::object();
  for (const auto& entry : listed.items()) {
    if (const auto group = groups->section(entry.key())) add_config_group(*group, rules);
  }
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
