#include "formats/gguf/mmproj/mmproj.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/gguf/mmproj/projector.h"
#include "formats/gguf/tensor.h"
#include "formats/json_file.h"
#include "formats/unread_keys.h"
#include "formats/vision/tower_files.h"

namespace plait::formats::gguf {
namespace {

// clang-format off
constexpr std::span<const Projector> (*kProjectorGroups[])() = {
    gemma4_projectors,
    pixtral_projectors,
    qwen_projectors,
    vit_projectors,
};

// Keys are listed without "clip.". One that the projector reads never gets here.
constexpr HarmlessKey kHarmlessMmprojKeys[] = {
    // These say what the tensors and the projector's type do.
    {"has_*"}, {"projector_type"}, {"vision.projector_type"}, {"vision.projection_dim"},
    {"use_gelu"}, {"use_silu"}, {"vision.image_crop_resolution"}, {"vision.mm_projector_type"},
    {"vision.mm_patch_merge_type", R"("flat")"}, {"vision.image_aspect_ratio", R"("square")"},
    // Sound does not run.
    {"audio.*"}, {"gen.*"},
};
// clang-format on

constexpr Setting kTowerSettings[] = {
    {"vision.image_size", "image_size"},
    {"vision.patch_size", "patch_size"},
    {"vision.embedding_length", "hidden_size"},
    {"vision.feed_forward_length", "intermediate_size"},
    {"vision.block_count", "num_hidden_layers"},
    {"vision.attention.head_count", "num_attention_heads"},
    {"vision.attention.layer_norm_epsilon", "layer_norm_eps", false},
};

constexpr std::string_view kMmprojCure = "Use the mmproj file that was published with the model.";

void check_is_of_model(const Projector& projector, const Header& mmproj, const Header& model,
                       const Config& text) {
  const std::string type = text.text("model_type");
  if (!type.starts_with(projector.text_model_type)) {
    fail("{} is the vision tower of a {} model, and {} is a {} model. {}", mmproj.view.name,
         projector.text_model_type, model.view.name, type, kMmprojCure);
  }
  const auto last = mmproj.tensors.find(projector.last_matrix);
  if (last == mmproj.tensors.end() || last->second.shape.size() != 2) {
    fail("{} is not a whole vision tower: it lacks the matrix {}. Download it again.",
         mmproj.view.name, projector.last_matrix);
  }
  const std::int64_t made = last->second.shape[projector.output_axis];
  const int wanted = text.integer("hidden_size", {0, 1 << 24}, 0);
  if (made == wanted) return;
  fail("{} is another model's: it makes embeddings of {} numbers, and those of {} have {}. {}",
       mmproj.view.name, made, model.view.name, wanted, kMmprojCure);
}

Json read_normalization(Settings& file) {
  Json stated = Json::object();
  for (const std::string key : {"image_mean", "image_std"}) {
    const std::vector<float> values = file.numbers("vision." + key);
    if (!values.empty()) stated[key] = values;
  }
  return stated;
}

// Penalties and drafters read an image's tokens by this id.
void add_placeholder_id(std::string_view placeholder, const Header& model, Json& config) {
  if (placeholder.empty()) return;
  const std::vector<std::string> tokens = read_texts(model, "tokenizer.ggml.tokens");
  const auto found = std::ranges::find(tokens, placeholder);
  if (found != tokens.end()) config["image_token_id"] = found - tokens.begin();
}

}  // namespace

const Projector& find_projector(const Config& metadata) {
  if (metadata.text("general.architecture") != "clip") {
    metadata.refuse("general.architecture", "is not \"clip\", so this is no mmproj file");
  }
  if (!metadata.flag("clip.has_vision_encoder", false)) {
    metadata.refuse("clip.has_vision_encoder", "is not true, so the file has no vision tower");
  }
  const std::string_view key = metadata.either("clip.vision.projector_type", "clip.projector_type");
  const std::string name = metadata.text(key, "mlp");  // The first files have no such key.
  std::set<std::string_view> known;
  for (const auto group : kProjectorGroups) {
    for (const Projector& projector : group()) {
      if (projector.name == name) return projector;
      known.insert(projector.name);
    }
  }
  metadata.unsupported(key, fmt::format("{}", fmt::join(known, ", ")));
}

Config make_tower_config(const Header& mmproj, const Header& model, const Config& text) {
  const Projector& projector = find_projector(mmproj.metadata);
  check_is_of_model(projector, mmproj, model, text);
  Settings file({&mmproj, 1});
  Json sizes = Json::object();
  file.copy(kTowerSettings, sizes);
  Json stated = read_normalization(file);
  stated["pad_token_id"] = find_token_id(model, "padding").value_or(0);
  Json config = {{"model_type", projector.model_type},
                 {"vision_config", std::move(sizes)},
                 {kStatedSection, std::move(stated)}};
  if (projector.finish) projector.finish(file, config);
  add_placeholder_id(projector.placeholder, model, config);
  if (projector.suits && !projector.suits(config, text)) {
    fail("{} is the vision tower of another family than that of {}, which is {}. {}",
         mmproj.view.name, model.view.name, text.text("model_type"), kMmprojCure);
  }
  file.refuse_unread_keys(kHarmlessMmprojKeys);
  make_tower_checkpoint(mmproj);  // This refuses what is not supported, before any download.
  return {std::move(config), mmproj.view.name};
}

Checkpoint make_tower_checkpoint(const Header& mmproj) {
  const Projector& projector = find_projector(mmproj.metadata);
  Checkpoint stored{mmproj.view.name};
  for (const auto& [name, entry] : mmproj.tensors) {
    const bool is_of_sound = name.starts_with("a.") || name.starts_with("mm.a.");
    if (!is_of_sound) stored.tensors.emplace(name, make_tensor(mmproj, name));
  }
  Settings file({&mmproj, 1});
  TensorEdits edits(stored);
  if (projector.undo) projector.undo(file, edits);

  Checkpoint tower{stored.name};
  for (const auto& [theirs, tensor] : stored.tensors) {
    const std::optional<std::string> ours = look_up_name(projector.tensors, LayerName(theirs));
    if (!ours) {
      fail("{} has the tensor {}, which plait does not support in the projector {}.", stored.name,
           text_excerpt(theirs), projector.name);
    }
    TensorEdits(tower).add(*ours, tensor);
  }
  return tower;
}

bool knows_placeholder(const Json& config, const Config& /*text*/) {
  return config.contains("image_token_id");
}

// The shapes tell, unless both matrices are square. Then only the first converters' own mark does.
void unswap_mlps(Settings& file, TensorEdits& tensors) {
  const std::vector<std::int64_t> shape = file.shape_of("v.blk.0.ffn_down.weight");
  if (shape.size() != 2) return;
  const bool is_swapped = shape[0] == shape[1] ? file.has("has_text_encoder")
                                               : shape[1] == file.count("vision.embedding_length");
  if (!is_swapped) return;
  for (const std::string& down : tensors.matching("v.blk.#.ffn_down")) {
    const std::string up = std::string(down).replace(down.find("down"), 4, "up");
    const TensorPointer first = tensors.take(down);
    tensors.add(down, tensors.take(up));
    tensors.add(up, first);
  }
}

}  // namespace plait::formats::gguf
