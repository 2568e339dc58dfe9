#include "formats/packed/scheme.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/json.h"
#include "formats/json_file.h"
#include "formats/mxfp4.h"
#include "formats/name_pattern.h"

namespace plait::formats::packed {
namespace {

using Layout = Packing::Layout;
using program::Quantization;
using program::Weight;

struct MlcScheme {
  std::string_view name;
  int bits;  // Of a quant, or of a float.
  Layout layout = Layout::rows;
  bool half_scales = true;
  bool packs_tables = true;
};

constexpr MlcScheme kMlcSchemes[] = {
    {"q0f16", 16},
    {"q0bf16", 16},
    {"q0f32", 32},
    {"q3f16_0", 3, Layout::columns},
    {"q3f16_1", 3},
    {"q4f16_0", 4, Layout::columns},
    {"q4f16_1", 4},
    {"q4f16_2", 4, Layout::rows, true, false},
    {"q4bf16_0", 4, Layout::columns, false},
    {"q4bf16_1", 4, Layout::rows, false},
    {"q4f32_1", 4, Layout::rows, false},
};

// What a draft head adds to the model is in none of its layers.
bool is_in_a_layer(const Weight& weight) {
  const std::string& name = weight.tensor.name;
  const auto is_number = [](char dot, char next) {
    return dot == '.' && next >= '0' && next <= '9';
  };
  return weight.role == Weight::Role::projection &&
         std::adjacent_find(name.begin(), name.end(), is_number) != name.end();
}

void require(const Config& settings, std::string_view key, std::string_view wanted) {
  std::string value = settings.text(key, wanted);
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (value != wanted) settings.unsupported(key, wanted);
}

int read_group(const Config& settings) {
  constexpr int kMin = 16;
  const int group = settings.integer("group_size", {-1, 1 << 18}, 128);
  if (group != -1 && group < kMin) settings.unsupported("group_size", "-1, and 16 or more");
  return std::max(group, 0);
}

Packing awq(const Config& settings) {
  for (const char* key : {"version", "format", "checkpoint_format"}) require(settings, key, "gemm");
  if (settings.text("backend", "") == "llm-awq") settings.unsupported("backend", "autoawq");
  if (!settings.flag("zero_point", true)) settings.unsupported("zero_point", "true");
  return {.layout = Layout::shuffled, .bits = 4, .group = read_group(settings)};
}

Packing gptq(const Config& settings) {
  const char* key = settings.has("checkpoint_format") ? "checkpoint_format" : "format";
  const std::string format = settings.text(key, "gptq");
  if (format != "gptq" && format != "gptq_v2") settings.unsupported(key, "gptq and gptq_v2");
  if (settings.flag("is_marlin_format", false)) settings.unsupported("is_marlin_format", "false");
  return {.layout = Layout::columns,
          .bits = 4,
          .group = read_group(settings),
          .zero = settings.flag("sym", true) ? std::optional(8) : std::nullopt,
          .zero_addend = format == "gptq" ? 1 : 0,
          .scattered = settings.flag("desc_act", false) && !settings.flag("static_groups", false)};
}

// The modules that were left as floats.
class Exceptions {
 public:
  explicit Exceptions(const Config& settings) {
    for (std::string name : settings.texts("modules_to_not_convert")) {
      constexpr std::string_view kWrapper = "language_model.";
      if (const size_t at = name.find(kWrapper); at != name.npos) name.erase(at, kWrapper.size());
      if (name.ends_with('.')) name.pop_back();
      parts_.push_back("." + name + ".");
    }
    const auto dynamic = settings.section("dynamic");
    const Json rules = dynamic ? dynamic->to_json() : Json::object();
    for (const auto& rule : rules.items()) {
      if (!rule.key().starts_with("-:")) {
        settings.unsupported("dynamic", "only rules that start with -: and so leave modules out");
      }
      patterns_.emplace_back(rule.key().substr(2), settings, "dynamic");
    }
  }

  bool include(const std::string& tensor) const {
    const std::string dotted = "." + tensor;
    const std::string module = tensor.substr(0, tensor.rfind('.'));
    const auto is_part = [&](const std::string& part) { return dotted.find(part) != dotted.npos; };
    const auto matches = [&](const NamePattern& rule) { return rule.matches_start_of(module); };
    return std::ranges::any_of(parts_, is_part) || std::ranges::any_of(patterns_, matches);
  }

 private:
  std::vector<std::string> parts_;
  std::vector<NamePattern> patterns_;
};

}  // namespace

Scheme mlc_scheme(const Config& config, std::string_view key) {
  const std::string name = config.text(key);
  const auto* found = std::ranges::find(kMlcSchemes, name, &MlcScheme::name);
  if (found == std::end(kMlcSchemes)) {
    std::string known;
    for (const MlcScheme& each : kMlcSchemes)
      known.append(known.empty() ? "" : ", ").append(each.name);
    config.unsupported(key, known);
  }
  Scheme scheme{name, found->bits == 32 ? Quantization::f32 : Quantization::f16};
  if (found->bits >= 16) return scheme;
  scheme.packing = Packing{.layout = found->layout,
                           .bits = found->bits,
                           .group = found->bits == 3 ? 40 : 32,
                           .zero = (1 << (found->bits - 1)) - 1,
                           .half_scales = found->half_scales};
  scheme.packs = [tables = found->packs_tables](const Weight& weight) {
    return weight.role == Weight::Role::vocabulary ? tables : is_in_a_layer(weight);
  };
  return scheme;
}

std::optional<Scheme> find_scheme(const Config& config) {
  if (config.has(kMlcQuantization)) return mlc_scheme(config, kMlcQuantization);
  const std::optional<Config> section = config.section("quantization_config");
  if (!section || has_mxfp4_experts(config)) return std::nullopt;
  const Config& settings = *section;
  const std::string method = settings.text("quant_method");
  if (method != "awq" && method != "gptq") {
    settings.unsupported("quant_method",
                         "awq and gptq, and mxfp4 for gpt-oss. Or name the original model: plait "
                         "quantizes it as it loads");
  }
  if (settings.integer("bits", {0, 64}, 4) != 4) settings.unsupported("bits", "4");
  require(settings, "pack_dtype", "int32");
  for (const char* key : {"rotation", "adapter"}) {
    if (settings.has(key)) settings.unsupported(key, "null");
  }
  const auto packs = [exceptions = Exceptions(settings),
                      head = settings.flag("lm_head", false)](const Weight& weight) {
    const std::string& name = weight.tensor.name;
    return (name == "lm_head.weight" ? head : is_in_a_layer(weight)) && !exceptions.include(name);
  };
  if (method == "awq") return Scheme{"AWQ", Quantization::f16, awq(settings), packs};
  return Scheme{"GPTQ", Quantization::f16, gptq(settings), packs};
}

}  // namespace plait::formats::packed
