#include "formats/head_modules.h"

#include "base/error.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "formats/unread_keys.h"

namespace plait::formats {
namespace {

constexpr Config::Range kFeaturesRange{1, 1 << 16};

// The tensors' shapes are checked against what comes before.
constexpr HarmlessKey kHarmlessHeadKeys[] = {{"in_features"},
                                             {"module_input_name", R"("sentence_embedding")"},
                                             {"module_output_name", R"("sentence_embedding")"}};

program::Activation read_torch_activation(const Config& config) {
  using enum program::Activation;
  constexpr std::pair<std::string_view, program::Activation> kClasses[] = {
      {".Identity", none}, {".Tanh", tanh}, {".GELU", gelu_erf},
      {".ReLU", relu},     {".SiLU", silu}, {".Sigmoid", sigmoid}};
  const std::string name = config.text("activation_function", "torch.nn.Tanh");
  for (const auto& [ending, activation] : kClasses) {
    if (name.starts_with("torch.") && name.ends_with(ending)) return activation;
  }
  config.unsupported("activation_function", "torch's Identity, Tanh, GELU, ReLU, SiLU and Sigmoid");
}

}  // namespace

std::string head_module_name(size_t place) { return fmt::format("head_modules.{}", place); }

Config read_module_config(const ModelFiles& files, const std::string& folder) {
  const std::string file = folder + "/config.json";
  const auto path = files.first_of({file});
  if (!path) fail("{} lacks {}, which modules.json names.", files.name(), text_excerpt(file));
  return Config::read(*path);
}

HeadModule read_head_module(HeadModule::Kind kind, const ModelFiles& files,
                            const std::string& folder, size_t place) {
  const Config config = read_module_config(files, folder);
  const bool is_dense = kind == HeadModule::Kind::dense;
  HeadModule module{kind, head_module_name(place), folder,
                    config.integer(is_dense ? "out_features" : "dimension", kFeaturesRange)};
  if (is_dense) {
    module.has_bias = config.flag("bias", true);
    module.activation = read_torch_activation(config);
    module.adds_input = config.flag("use_residual", false);
    const std::string output = config.text("module_output_name", "sentence_embedding");
    module.gives_score = output == "scores";
    if (!module.gives_score && output != "sentence_embedding") {
      config.unsupported("module_output_name", "sentence_embedding and scores");
    }
    if (module.gives_score && module.outputs != 1) config.unsupported("out_features", "one score");
  }
  refuse_unread_keys(config, kHarmlessHeadKeys, "The results may differ without it");
  return module;
}

Checkpoint with_head_modules(Checkpoint checkpoint, const ModelFiles& files,
                             std::span<const HeadModule> modules) {
  for (const HeadModule& module : modules) {
    if (module.folder.empty()) continue;
    const std::string file = module.folder + "/model.safetensors";
    const auto path = files.first_of({file, module.folder + "/pytorch_model.bin"});
    if (!path) fail("{} lacks {}. Download it again.", files.name(), text_excerpt(file));
    const Checkpoint own =
        path->extension() == ".bin" ? open_torch_file(*path) : open_safetensors(*path);
    for (const auto& [name, tensor] : own.tensors) {
      const bool is_main = name.starts_with("linear.") || name.starts_with("norm.");
      checkpoint.tensors[module.name + "." + name.substr(is_main ? name.find('.') + 1 : 0)] =
          tensor;
    }
  }
  return checkpoint;
}

}  // namespace plait::formats
