// The metadata of a GGUF model, as the config that families read.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "formats/gguf/architectures.h"
#include "formats/gguf/model.h"
#include "formats/gguf/tensor.h"
#include "formats/json_file.h"

namespace plait::formats::gguf {
namespace {

// Each setting is checked more closely by whoever uses it.
constexpr Config::Range kAnyRange{-1, 1e15};

constexpr Setting kYarnSettings[] = {
    {"rope.scaling.original_context_length", "original_max_position_embeddings", false},
    {"rope.scaling.yarn_beta_fast", "beta_fast", false},
    {"rope.scaling.yarn_beta_slow", "beta_slow", false},
};

constexpr Setting kSamplingSettings[] = {
    {"temp", "temperature"},
    {"top_p", "top_p"},
    {"top_k", "top_k"},
    {"min_p", "min_p"},
    {"penalty_repeat", "repetition_penalty"},
};

class Translator {
 public:
  explicit Translator(Parts parts)
      : parts_(parts), metadata_(parts[0].metadata), architecture_(find_architecture(metadata_)) {}

  Config run() {
    config_["model_type"] = architecture_.name;
    copy(architecture_.settings, config_);
    require("expert_count", 0);
    require("pooling_type", 0);
    if (const std::string causal = key("attention.causal"); !metadata_.flag(causal, true)) {
      metadata_.unsupported(causal, "true");
    }
    add_what_tensors_tell();
    if (architecture_.has_rope) add_rope();
    if (architecture_.name == "llama") add_window();
    add_generation();
    report_unread_keys();
    return {std::move(config_), parts_[0].view.name};
  }

 private:
  // The whole name of one of the architecture's keys, which now counts as read.
  std::string key(std::string_view suffix) {
    return *read_.insert(fmt::format("{}.{}", architecture_.name, suffix)).first;
  }

  double number(std::string_view suffix, std::optional<double> fallback = {}) {
    return metadata_.number(key(suffix), kAnyRange, fallback);
  }

  void require(std::string_view suffix, double value) {
    if (number(suffix, value) != value)
      metadata_.unsupported(key(suffix), fmt::format("{}", value));
  }

  void copy(std::span<const Setting> settings, Json& to) {
    for (const Setting& setting : settings) {
      if (!setting.required && !metadata_.has(key(setting.gguf))) continue;
      to[std::string(setting.ours)] = number(setting.gguf);
    }
  }

  const Header* part_with(std::string_view tensor) const {
    const auto found = std::ranges::find_if(
        parts_, [&](const Header& part) { return part.tensors.contains(tensor); });
    return found == parts_.end() ? nullptr : &*found;
  }

  void add_what_tensors_tell() {
    const std::string embedding = "token_embd.weight";
    const Header* part = part_with(embedding);
    if (!part) fail("{} is not a whole model: it lacks {}.", parts_[0].view.name, embedding);
    config_["vocab_size"] = make_tensor(*part, embedding)->shape()[0];
    config_["tie_word_embeddings"] = !part_with("output.weight");
    config_["attention_bias"] = part_with("blk.0.attn_q.bias") != nullptr;
    config_["mlp_bias"] = part_with("blk.0.ffn_up.bias") != nullptr;
  }

  void add_rope() {
    const double heads = std::max(number("attention.head_count"), 1.0);
    const double head_size = number("attention.key_length", number("embedding_length") / heads);
    require("attention.value_length", head_size);
    require("rope.dimension_count", head_size);

    const std::string type_key = key("rope.scaling.type");
    const std::string type = metadata_.text(type_key, "linear");
    if (type != "none" && type != "linear" && type != "yarn") {
      metadata_.unsupported(type_key, "none, linear and yarn");
    }
    const double factor = number("rope.scaling.factor", number("rope.scale_linear", 0));
    Json scaling = {{"rope_type", type}, {"factor", factor}};
    copy(kYarnSettings, scaling);
    require("rope.scaling.attn_factor", 1);
    scaling["truncate"] = metadata_.flag(key("rope.scaling.yarn_truncate"), true);
    const bool is_scaled = type != "none" && factor != 0 && factor != 1;
    if (is_scaled) config_["rope_scaling"] = std::move(scaling);

    const Header* part = part_with(kRopeDivisors);
    if (!part) return;
    if (is_scaled) {
      fail("{} has both {} and {} RoPE scaling, which plait does not support together.",
           part->view.name, kRopeDivisors, type);
    }
    config_["rope_scaling"] = {{"rope_type", "divided"}, {"divisors", read_divisors(*part)}};
  }

  static std::vector<float> read_divisors(const Header& part) {
    constexpr std::int64_t kMostFrequencies = 1024;
    const auto tensor = make_tensor(part, std::string(kRopeDivisors));
    if (tensor->shape().size() != 1 || tensor->shape()[0] > kMostFrequencies) {
      fail("{}: {} does not have one value for each frequency.", part.view.name, kRopeDivisors);
    }
    std::vector<float> divisors(tensor->shape()[0]);
    tensor->read(0, divisors);
    return divisors;
  }

  // Mistral has no architecture of its own.
  void add_window() {
    const double window = number("attention.sliding_window", 0);
    if (window == 0) return;
    config_["model_type"] = "mistral";
    config_["sliding_window"] = window;
  }

  void add_generation() {
    if (const auto id = find_token_id(parts_[0], "bos")) config_["bos_token_id"] = *id;
    for (const char* role : {"eos", "eot", "eom"}) {
      if (const auto id = find_token_id(parts_[0], role)) config_["eos_token_id"].push_back(*id);
    }
    for (const Setting& setting : kSamplingSettings) {
      const std::string name = fmt::format("general.sampling.{}", setting.gguf);
      if (!metadata_.has(name)) continue;
      config_["generation_config"][std::string(setting.ours)] = metadata_.number(name, kAnyRange);
    }
  }

  void report_unread_keys() {
    // These change nothing, or repeat what others tell.
    for (const char* suffix :
         {"vocab_size", "expert_used_count", "use_parallel_residual", "rope.scaling.finetuned"}) {
      key(suffix);
    }
    const std::string prefix = key("");
    for (const std::string& name : parts_[0].keys) {
      if (!name.starts_with(prefix) || read_.contains(name)) continue;
      if (name.starts_with(prefix + "rope.")) {
        fail("{} sets {}, which plait does not support.", parts_[0].view.name, text_excerpt(name));
      }
      log::warning("{} sets {}, which plait has no use for in this architecture.",
                   parts_[0].view.name, text_excerpt(name));
    }
  }

  Parts parts_;
  const Config& metadata_;
  const Architecture& architecture_;
  std::set<std::string> read_;
  Json config_ = Json::object();
};

}  // namespace

Config make_config(Parts parts) { return Translator(parts).run(); }

}  // namespace plait::formats::gguf
