// Translates the metadata of a GGUF model into the config that families read.
#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "formats/embedding_settings.h"
#include "formats/gguf/architectures/architecture.h"
#include "formats/gguf/model.h"
#include "formats/gguf/tensor.h"
#include "formats/json_file.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kYarnSettings[] = {
    {"rope.scaling.original_context_length", "original_max_position_embeddings", false},
    {"rope.scaling.yarn_beta_fast", "beta_fast", false},
    {"rope.scaling.yarn_beta_slow", "beta_slow", false},
};

class Translator {
 public:
  explicit Translator(Parts parts)
      : parts_(parts),
        metadata_(parts[0].metadata),
        architecture_(find_architecture(metadata_)),
        file_(parts) {}

  Config run() {
    config_["model_type"] = architecture_.model_type;
    file_.copy(architecture_.settings, config_);
    add_settings_from_tensors();
    if (architecture_.rope != Architecture::Rope::none) {
      config_["rope_theta"] = file_.number("rope.freq_base", 10000);
      if (architecture_.rope != Architecture::Rope::latent) add_heads();
      add_rope_scaling();
    }
    if (architecture_.finish) architecture_.finish(file_, config_);
    check_task();
    if (!config_.contains("num_experts")) file_.require("expert_count", 0);
    file_.refuse_unread_keys();
    return {std::move(config_), parts_[0].view.name};
  }

 private:
  void check_task() {
    const bool embeds = config_.contains(kEmbeddingSection);
    if (!embeds && file_.number("pooling_type", 0) != 0) {
      metadata_.refuse(file_.key("pooling_type"),
                       "marks an embedding model, which plait does not support in this family");
    }
    // An encoder's family says how it attends.
    if (embeds && architecture_.name != "qwen3") {
      file_.key("attention.causal");
    } else {
      file_.require_true("attention.causal");
    }
  }

  const Header* part_with(std::string_view tensor) const {
    const auto found = std::ranges::find_if(
        parts_, [&](const Header& part) { return part.tensors.contains(tensor); });
    return found == parts_.end() ? nullptr : &*found;
  }

  const Header& part_that_must_have(std::string_view tensor) const {
    const Header* part = part_with(tensor);
    if (!part) fail("{} is not a whole model: it lacks {}.", parts_[0].view.name, tensor);
    return *part;
  }

  bool has_in_some_layer(std::string_view tensor) {
    return !file_.shape_in_some_layer(tensor).empty();
  }

  void add_settings_from_tensors() {
    const std::string embedding = "token_embd.weight";
    config_["vocab_size"] = make_tensor(part_that_must_have(embedding), embedding)->shape()[0];
    config_["tie_word_embeddings"] = !part_with("output.weight");
    config_["attention_bias"] =
        has_in_some_layer("attn_q.bias") || has_in_some_layer("attn_qkv.bias");
    config_["mlp_bias"] = part_with("blk.0.ffn_up.bias") != nullptr;
  }

  // These are always written out, because a family's defaults need not be GGUF's.
  void add_heads() {
    const int heads = file_.count("attention.head_count");
    const double size =
        file_.number("attention.key_length", file_.number("embedding_length") / heads);
    file_.require("attention.value_length", size);
    config_["num_key_value_heads"] = file_.count_where_used("attention.head_count_kv", heads);
    config_["head_dim"] = size;
    constexpr std::string_view kRotated = "rope.dimension_count";
    if (architecture_.rope != Architecture::Rope::partial) return file_.require(kRotated, size);
    // The family multiplies this fraction by the head size and rounds down, hence the half.
    const double rotated = file_.number(kRotated, size);
    config_["partial_rotary_factor"] = rotated == size ? 1 : (rotated + 0.5) / size;
  }

  void add_rope_scaling() {
    const std::string type_key = file_.key("rope.scaling.type");
    const std::string type = metadata_.text(type_key, "linear");
    if (type != "none" && type != "linear" && type != "yarn" && type != "longrope") {
      metadata_.unsupported(type_key, "none, linear, yarn and longrope");
    }
    std::vector<Json> scalings;
    const double factor = file_.number("rope.scaling.factor", file_.number("rope.scale_linear", 0));
    Json stretch = {{"rope_type", type}, {"factor", factor}};
    file_.copy(kYarnSettings, stretch);
    stretch["truncate"] = file_.flag("rope.scaling.yarn_truncate", true);
    if ((type == "linear" || type == "yarn") && factor != 0 && factor != 1) {
      scalings.push_back(std::move(stretch));
    }
    if (part_with(kRopeDivisors)) {
      scalings.push_back({{"rope_type", "divided"}, {"divisors", file_.factors(kRopeDivisors)}});
    }
    if (type == "longrope" || part_with(kLongRopeFactors) || part_with(kShortRopeFactors)) {
      scalings.push_back({{"rope_type", "longrope"},
                          {"long_factor", file_.factors(kLongRopeFactors)},
                          {"short_factor", file_.factors(kShortRopeFactors)},
                          {"attention_factor", file_.number("rope.scaling.attn_factor", 1)}});
    } else {
      file_.require("rope.scaling.attn_factor", 1);
    }
    if (scalings.size() > 1) {
      fail("{} has two kinds of RoPE scaling, {} and {}, which plait does not support together.",
           parts_[0].view.name, excerpt(scalings[0]["rope_type"]),
           excerpt(scalings[1]["rope_type"]));
    }
    if (scalings.empty()) return;
    config_["rope_scaling"] = std::move(scalings[0]);
    config_["original_max_position_embeddings"] =
        file_.number("rope.scaling.original_context_length", file_.number("context_length"));
  }

  Parts parts_;
  const Config& metadata_;
  const Architecture& architecture_;
  Settings file_;
  Json config_ = Json::object();
};

}  // namespace

Config make_config(Parts parts) { return Translator(parts).run(); }

}  // namespace plait::formats::gguf
