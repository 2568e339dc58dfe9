#include "formats/packed/scheme.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"
#include "base/json.h"
#include "formats/converted/manifest.h"
#include "formats/json_file.h"
#include "formats/mxfp4.h"
#include "formats/name_pattern.h"
#include "formats/packed/float_scheme.h"

namespace plait::formats::packed {
namespace {

using Layout = Packing::Layout;
using program::Quantization;
using program::Weight;

struct MlcScheme {
  std::string_view name;
  int bits;  // The width of a quant, or of a float.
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
    {"q4f16_autoawq", 4, Layout::shuffled, false, false},
    {"q4f16_ft", 4},
    {"e5m2_e5m2_f16", 8},
    {"e4m3_e4m3_f16", 8},
    {"e4m3_e4m3_f16_max_calibrate", 8},
    {"fp8_e4m3fn_bf16_block_scale", 8},
    {"fp8_e4m3fn_bf16_block_scale_static_activation", 8},
};

// clang-format off
constexpr HarmlessKey kHarmlessQuantizationKeys[] = {
    // These steered the quantizer (AutoGPTQ, GPTQModel, AutoAWQ or AutoRound), and the stored
    // weights already show their effect.
    {"damp_*"}, {"true_sequential"}, {"static_groups"}, {"act_group_aware"}, {"hyb_act"}, {"mse"},
    {"v2*"}, {"gptaq*"}, {"dataset"}, {"tokenizer"}, {"pad_token_id"}, {"*batch_size"}, {"*seqlen"},
    {"cache_block_outputs"}, {"module_name_preceding_first_block"}, {"iters"}, {"lr"},
    {"minmax_lr"}, {"nsamples"}, {"n_samples"}, {"train_bs"}, {"amp"}, {"enable_*"},
    {"use_quant_input"}, {"gradient_accumulate_steps"}, {"low_*_mem_usage"}, {"scale_dtype"},
    {"pack_impl"}, {"offload_*"}, {"*_version"}, {"provider"}, {"model_name_or_path"},
    {"model_file_base_name"}, {"_*"}, {"data_type", R"("int")"}, {"device"}, {"parallel_packing"},
    // AutoRound's other act_ keys matter only if it quantizes activations too.
    {"act_bits", "16"}, {"act_bits", "32"}, {"act_data_type"}, {"act_dynamic"}, {"act_group_size"},
    {"act_sym"},
    // These say which matrices are packed. One that is not as expected is an error when it is read.
    {"block_name_to_quantize"}, {"modules_to_not_convert"}, {"modules_in_block_to_quantize"},
    {"to_quant_block_names"}, {"quant_block_list"},
    // These choose another engine's kernels.
    {"backend"}, {"dequantize"}, {"*exllama*"}, {"use_cuda_fp16"}, {"max_input_length"},
    {"do_fuse"}, {"fuse_max_seq_len"}, {"modules_to_fuse"}, {"use_triton"},
    // These repeat other keys, or are GPTQ's keys in a config of AWQ.
    {"method"}, {"format"}, {"w_bit", "4"}, {"q_group_size"}, {"desc_act", "false"}, {"sym"},
    {"is_marlin_format", "false"},
};
// clang-format on

// The extra matrices of a draft head belong to no numbered layer.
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

Packing awq(const Config& settings) {
  for (const char* key : {"version", "format", "checkpoint_format"}) require(settings, key, "gemm");
  if (settings.text("backend", "") == "llm-awq") settings.unsupported("backend", "autoawq");
  if (!settings.flag("zero_point", true)) settings.unsupported("zero_point", "true");
  return {.layout = Layout::shuffled, .bits = 4, .group = read_group(settings)};
}

// GPTQ's first format stores each zero point less one, so a zero point of 0 underflows. GPTQModel
// subtracts from the whole word up to version 7.7, so the underflow borrows from the next output's
// field. Its later code, like other loaders, works field by field. The stored bits do not tell the
// two apart, so the writer's name and version decide.
bool zeros_borrow(const Config& settings) {
  constexpr std::pair kFirstWithoutBorrow(7, 8);
  constexpr std::string_view kWriter = "gptqmodel:";
  const std::optional<Config> meta = settings.section("meta");
  if (!meta) return false;
  for (const std::string& writer : meta->texts("quantizer")) {
    if (!writer.starts_with(kWriter)) continue;
    std::pair version(0, 0);
    const char* end = writer.data() + writer.size();
    const char* dot = std::from_chars(writer.data() + kWriter.size(), end, version.first).ptr;
    if (dot != end) std::from_chars(dot + 1, end, version.second);
    return version < kFirstWithoutBorrow;
  }
  return false;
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
          .zeros_borrow = format == "gptq" && zeros_borrow(settings),
          .scattered = settings.flag("desc_act", false) && !settings.flag("static_groups", false)};
}

void refuse_unread_quantization_keys(const Config& config, const Config& settings) {
  config.ignore("quantization_config");
  if (converted::is_converted(config)) return;  // Its weights are no longer in this form.
  refuse_unread_settings(settings, kHarmlessQuantizationKeys);
}

// FasterTransformer's kernels give only halves, in eights. MLC packs the tables and any other
// linear layer as q4f16_1 does, and leaves experts as floats.
void follow_ft(const Config& config, Scheme& scheme) {
  const auto is_expert = [](const Weight& weight) {
    return weight.tensor.name.find(".experts.") != std::string::npos;
  };
  scheme.packs = [=, packs = scheme.packs](const Weight& weight) {
    return packs(weight) && !is_expert(weight);
  };
  const bool wide_mlp = config.text("model_type") == "gpt_neox" &&
                        config.text("ffn_out_dtype", "float32") == "float32";
  scheme.other_format = [=](const Weight& weight) -> std::optional<program::WeightFormat> {
    const bool is_wide = wide_mlp && weight.tensor.name.find(".mlp.") != std::string::npos;
    if (!is_in_a_layer(weight) || is_expert(weight) || is_wide || weight.rows % 8 != 0) return {};
    return kFtPacking.format(weight.columns);
  };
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
    settings.ignore("dynamic");
    for (const auto& rule : rules.items()) {
      if (rule.key().starts_with("-:")) {
        patterns_.emplace_back(rule.key().substr(2), settings, "dynamic");
      } else if (!rule.value().empty()) {
        settings.unsupported("dynamic", "only rules that start with -: and so leave modules out");
      }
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
  if (found->bits == 8) {
    return {.name = name, .floats = Quantization::q8, .blocks = read_scale_blocks(config)};
  }
  scheme.packing = Packing{.layout = found->layout,
                           .bits = found->bits,
                           .group = found->bits == 3 ? 40 : 32,
                           .zero = (1 << (found->bits - 1)) - 1,
                           .half_scales = found->half_scales};
  scheme.packs = [tables = found->packs_tables](const Weight& weight) {
    // MLC leaves Llama 4's routed experts as floats.
    if (weight.tensor.name.find(".feed_forward.experts.") != std::string::npos) return false;
    // MLC takes any narrow module of this name for a router.
    if (weight.tensor.name.ends_with("gate.weight") && weight.rows <= 256) return false;
    return weight.role == Weight::Role::vocabulary ? tables : is_in_a_layer(weight);
  };
  if (found->layout == Layout::shuffled) {
    scheme.packing = Packing{.layout = Layout::shuffled, .bits = 4, .group = 128};
  }
  if (name == "q4f16_ft") follow_ft(config, scheme);
  return scheme;
}

int read_group(const Config& settings) {
  constexpr int kMin = 16;
  const int group = settings.integer("group_size", {-1, 1 << 18}, 128);
  if (group != -1 && group < kMin) settings.unsupported("group_size", "-1, and 16 or more");
  return std::max(group, 0);
}

void refuse_unread_settings(const Config& settings, std::span<const HarmlessKey> harmless) {
  refuse_unread_keys(settings, harmless, "Name the original model: plait quantizes it as it loads");
}

std::optional<Scheme> find_scheme(const Config& config) {
  if (config.has(kMlcQuantization)) return mlc_scheme(config, kMlcQuantization);
  const std::optional<Config> section = config.section("quantization_config");
  if (!section) return std::nullopt;
  if (has_mxfp4_experts(config)) {
    refuse_unread_quantization_keys(config, *section);
    return std::nullopt;
  }
  const Config& settings = *section;
  const std::string method = settings.text("quant_method");
  if (is_float_method(method)) {
    // A converted model's weights are no longer in this form.
    auto scheme = converted::is_converted(config) ? std::nullopt : float_scheme(settings);
    config.ignore("quantization_config");
    return scheme;
  }
  if (method != "awq" && method != "gptq") {
    settings.unsupported("quant_method",
                         "awq, gptq, fp8, fbgemm_fp8, compressed-tensors, modelopt, and mxfp4 for "
                         "gpt-oss. Or name the original model: plait quantizes it as it loads");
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
  const Packing packing = method == "awq" ? awq(settings) : gptq(settings);
  settings.ignore("meta");
  refuse_unread_quantization_keys(config, settings);
  return Scheme{method == "awq" ? "AWQ" : "GPTQ", Quantization::f16, packing, packs};
}

}  // namespace plait::formats::packed
