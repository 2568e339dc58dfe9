// The tensors of an MLC model, under the names and in the shapes that families ask for.
#include <algorithm>

#include "base/error.h"
#include "formats/experts.h"
#include "formats/json_file.h"
#include "formats/mlc/faster_transformer.h"
#include "formats/mlc/model.h"
#include "formats/mlc/shards.h"
#include "formats/packed/matrix.h"
#include "formats/packed/scheme.h"
#include "formats/raw_tensor.h"
#include "formats/row_view.h"

namespace plait::formats::mlc {
namespace {

using Stored = std::shared_ptr<const StoredTensor>;

constexpr Config::Range kSizeRange{1, 1 << 18};

// These replacements are made in order, anywhere in a name.
constexpr std::pair<std::string_view, std::string_view> kRenames[] = {
    {"self_attn.c_attn", "self_attn.qkv_proj"},
    {".moe.e1_e3", ".mlp.moe_gate_up_proj"},
    {".moe.e2", ".mlp.moe_down_proj"},
    {".moe.gate", ".mlp.gate"},
};
constexpr std::pair<std::string_view, std::string_view> kPhi3Renames[] = {
    {"transformer.embd", "model.embed_tokens"},
    {"transformer.norm", "model.norm"},
    {"transformer.h.", "model.layers."},
    {".ln.", ".input_layernorm."},
    {".mixer.", ".self_attn."},
    {".out_proj", ".o_proj"},
};

// These are read with the weights that they belong to, or serve only MLC's FP8 activations.
constexpr std::string_view kScaleSuffixes[] = {
    ".q_scale",         ".scales", ".qzeros", ".weight_scale_inv", ".q_calibration_scale",
    ".activation_scale"};

class Translator {
 public:
  Translator(Checkpoint shards, const Config& config)
      : shards_(std::move(shards)),
        result_{shards_.name},
        config_(config),
        family_(config.text("model_type")),
        scheme_(packed::mlc_scheme(config, packed::kMlcQuantization)),
        hidden_(size(family_ == "gpt2" ? "n_embd" : "hidden_size")),
        heads_(size(family_ == "gpt2" ? "n_head" : "num_attention_heads")),
        head_size_(size("head_dim", hidden_ / heads_)) {}

  Checkpoint run() && {
    for (const auto& [name, tensor] : shards_.tensors) {
      const std::string ours = renamed(name);
      const std::string module = ours.substr(0, ours.rfind('.'));
      const std::string suffix = ours.substr(module.size());
      const bool has_fp8 = !scheme_.blocks.empty();
      if ((has_fp8 || scheme_.packing) && std::ranges::count(kScaleSuffixes, suffix) > 0) continue;
      if (scheme_.packing && (suffix == ".q_weight" || suffix == ".qweight")) {
        add(module, ".weight", unpacked(name, module));
      } else if (raw_type(*tensor).starts_with("F8_")) {
        add(module, ".weight", scaled(name, module));
      } else {
        add(module, suffix, tensor);
      }
    }
    return std::move(result_);
  }

 private:
  struct Part {
    std::string name;
    std::int64_t rows;
  };

  std::int64_t size(std::string_view key, std::optional<std::int64_t> fallback = {}) const {
    return fallback && !config_.has(key) ? *fallback : config_.integer(key, kSizeRange);
  }

  std::string renamed(std::string name) const {
    for (const auto& [theirs, ours] :
         family_ == "phi3" ? std::span(kPhi3Renames).subspan(0) : std::span(kRenames).subspan(0)) {
      if (const size_t at = name.find(theirs); at != name.npos)
        name.replace(at, theirs.size(), ours);
    }
    return name;
  }

  // Returns the intermediate size of the MLP that `module` is in.
  std::int64_t inner_size(const std::string& module) const {
    if (family_ == "gpt2") return size("n_inner", 4 * hidden_);
    if (module.find(".shared_expert.") != module.npos)
      return size("shared_expert_intermediate_size");
    const bool is_expert = module.find(".moe_") != module.npos;
    return size(is_expert && family_ != "mixtral" ? "moe_intermediate_size" : "intermediate_size");
  }

  // The quants are padded to whole groups, so only the config has the true width.
  std::int64_t inputs_of(const std::string& module) const {
    if (module.ends_with("down_proj") || module.ends_with("mlp.c_proj") ||
        module.ends_with("4h_to_h")) {
      return inner_size(module);
    }
    return module.ends_with(".o_proj") ? heads_ * head_size_ : hidden_;
  }

  std::string label(const std::string& tensor) const {
    return fmt::format("{}: {}", shards_.name, text_excerpt(tensor));
  }

  Stored sibling(const std::string& tensor, const char* suffix) const {
    const std::string name = tensor.substr(0, tensor.rfind('.')) + suffix;
    const auto found = shards_.tensors.find(name);
    if (found != shards_.tensors.end()) return found->second;
    fail("{} lacks the tensor {}. Download it again.", shards_.name, text_excerpt(name));
  }

  int experts() const {
    return config_.integer(family_ == "mixtral" ? "num_local_experts" : "num_experts",
                           {1, kMaxExperts});
  }

  Stored unpacked(const std::string& name, const std::string& module) const {
    using Layout = packed::Packing::Layout;
    const Stored& quants = shards_.tensors.at(name);
    if (raw_type(*quants) == "I8") {
      return make_ft_matrix(label(name), quants, sibling(name, ".q_scale"));
    }
    packed::Packing packing = scheme_.packing.value();
    if (packing.layout == Layout::shuffled) {
      const packed::Parts parts{quants, sibling(name, ".scales"), sibling(name, ".qzeros")};
      return std::make_shared<packed::Matrix>(label(name), packing, parts, 0, chunks_);
    }
    for (const char* untransposed : {"embed_tokens", "embed_in", ".wte", ".wpe", ".moe_"}) {
      if (module.find(untransposed) != module.npos) packing.layout = Layout::rows;
    }
    const auto columns = static_cast<int>(std::min<std::int64_t>(inputs_of(module), 1 << 20));
    return std::make_shared<packed::Matrix>(
        label(name), packing, packed::Parts{quants, sibling(name, ".q_scale")}, columns, chunks_);
  }

  Stored scaled(const std::string& name, const std::string& module) const {
    const Stored& weights = shards_.tensors.at(name);
    if (scheme_.name == "e5m2_e5m2_f16" && raw_type(*weights) == "F8_E5M2") return weights;
    const char* suffix = name.ends_with(".q_weight") ? ".q_scale" : ".weight_scale_inv";
    return apply_scales(label(name), weights, sibling(name, suffix), scheme_.blocks,
                        module.find(".moe_") == module.npos ? 1 : experts());
  }

  // The projections that MLC stacked into `module`, relative to its parent. Empty if it is just
  // one.
  std::vector<Part> parts_of(const std::string& module) const {
    if (family_ == "phi3") return {};  // It comes stacked from transformers too.
    if (module.ends_with(".qkv_proj")) {
      const std::int64_t keys = size("num_key_value_heads", heads_) * head_size_;
      return {{"q_proj", heads_ * head_size_}, {"k_proj", keys}, {"v_proj", keys}};
    }
    std::vector<Part> parts;
    if (module.ends_with("gate_up_proj")) {
      parts = {{"gate_proj", inner_size(module)}, {"up_proj", inner_size(module)}};
    }
    if (module.ends_with(".moe_down_proj")) parts = {{"down_proj", hidden_}};
    if (module.find(".moe_") == module.npos) return parts;

    std::vector<Part> all;
    for (int expert = 0, count = experts(); expert < count; ++expert) {
      for (const Part& part : parts) {
        all.push_back({fmt::format("experts.{}.{}", expert, part.name), part.rows});
      }
    }
    return all;
  }

  void check_rows(const std::string& module, const Stored& tensor, std::int64_t rows) const {
    if (tensor->shape()[0] == rows) return;
    fail(
        "{}: {} has {} rows, and the config implies {}. Check that {} and the weights are from one "
        "model.",
        shards_.name, text_excerpt(module), tensor->shape()[0], rows, kChatConfig);
  }

  void add(const std::string& module, const std::string& suffix, const Stored& tensor) {
    const std::vector<Part> parts = parts_of(module);
    if (parts.empty()) {
      result_.tensors[module + suffix] = whole(module, tensor);
      return;
    }
    std::int64_t first = 0;
    const std::string parent = module.substr(0, module.rfind('.') + 1);
    for (const Part& part : parts) {
      result_.tensors[fmt::format("{}{}{}", parent, part.name, suffix)] =
          view_rows(tensor, part.rows, [first](std::int64_t row) { return first + row; });
      first += part.rows;
    }
    check_rows(module, tensor, first);
    check_tensor_count(result_);
  }

  Stored whole(const std::string& module, const Stored& tensor) const {
    const std::int64_t rows = tensor->shape()[0];
    if (module.ends_with(".query_key_value")) {
      // transformers interleaves query, key and value head by head. MLC stacks the three whole.
      check_rows(module, tensor, 3 * heads_ * head_size_);
      return view_rows(tensor, rows, [head = head_size_, rows](std::int64_t row) {
        return row / head % 3 * (rows / 3) + row / (3 * head) * head + row % head;
      });
    }
    // MLC has already added the 1 that Gemma leaves out of its gains.
    const bool has_one = family_.starts_with("gemma") && module.ends_with("norm");
    return view_rows(tensor, rows, std::identity(), has_one ? -1 : 0);
  }

  Checkpoint shards_;
  Checkpoint result_;
  const Config& config_;
  std::string family_;
  packed::Scheme scheme_;
  std::int64_t hidden_;
  std::int64_t heads_;
  std::int64_t head_size_;
  std::shared_ptr<packed::RowChunks> chunks_ = std::make_shared<packed::RowChunks>();
};

}  // namespace

Checkpoint open_checkpoint(const ModelFiles& files, const Config& config) {
  return Translator(open_shards(files), config).run();
}

}  // namespace plait::formats::mlc
