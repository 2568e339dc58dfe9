// The tensors of a GGUF model, under the names that families ask for.
#include <algorithm>

#include "base/error.h"
#include "formats/experts.h"
#include "formats/gguf/architectures/architecture.h"
#include "formats/gguf/model.h"
#include "formats/gguf/scales.h"
#include "formats/gguf/tensor.h"
#include "formats/gguf/types.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"
#include "formats/tensor_edits.h"

namespace plait::formats::gguf {
namespace {

// An MTP head gets the names that Qwen's has, whatever the architecture.
constexpr TensorName kMtpTensors[] = {
    {"blk.#.nextn.eh_proj", "mtp.fc"},
    {"blk.#.nextn.enorm", "mtp.pre_fc_norm_embedding"},
    {"blk.#.nextn.hnorm", "mtp.pre_fc_norm_hidden"},
    {"blk.#.nextn.shared_head_norm", "mtp.norm"},
};

std::optional<std::string> look_up(std::span<const TensorName> names, const LayerName& name) {
  const size_t dot = std::min(name.pattern.rfind('.'), name.pattern.size());
  const std::string suffix = name.pattern.substr(dot);
  const std::string module =
      name.pattern.substr(0, dot) + (suffix == ".weight" || suffix == ".bias" ? "" : ".*");
  const std::string numbered = name.fill(module);
  for (const TensorName& each : names) {
    if (each.gguf == name.pattern) return name.fill(each.ours);
    if (each.gguf == module || each.gguf == numbered) return name.fill(each.ours) + suffix;
  }
  return std::nullopt;
}

std::optional<std::string> our_name(const Architecture& architecture, const LayerName& name) {
  return look_up_name(architecture.tensors, name);
}

// Gives nothing for a tensor that drafting does not use, such as a copy of the embedding.
std::optional<std::string> name_in_mtp_head(const Architecture& architecture, LayerName name) {
  if (auto ours = look_up(kMtpTensors, name)) return ours;
  name.layer = 0;
  const std::optional<std::string> ours = our_name(architecture, name);
  return ours ? std::optional("mtp" + ours->substr(ours->find('.'))) : std::nullopt;
}

struct InterleavedHeads {
  int queries = 0;
  int keys = 0;

  int of(std::string_view tensor) const {
    if (tensor.find(".attn_q.") != tensor.npos) return queries;
    return tensor.find(".attn_k.") != tensor.npos ? keys : 0;
  }
};

InterleavedHeads read_interleaved_heads(const Architecture& architecture, Settings& file) {
  if (architecture.rope != Architecture::Rope::interleaved) return {};
  const int heads = file.count("attention.head_count");
  return {heads, file.count_where_used("attention.head_count_kv", heads)};
}

Checkpoint as_in_file(const Architecture& architecture, Parts parts, InterleavedHeads heads) {
  Checkpoint stored{parts[0].view.name};
  for (const Header& part : parts) {
    for (const auto& [name, entry] : part.tensors) {
      const bool is_of_rope =
          name == kRopeDivisors || name == kLongRopeFactors || name == kShortRopeFactors;
      if (is_of_rope && architecture.rope != Architecture::Rope::none) continue;
      // A scale that the architecture names is a tensor of the model, and leaves its matrix alone.
      const std::string scale = name.substr(0, name.rfind('.')) + ".scale";
      const bool names_scale = our_name(architecture, LayerName(scale)).has_value();
      if (is_scale(parts, name) && !(names_scale && name == scale)) continue;
      const TensorPointer tensor = names_scale
                                       ? make_tensor(part, name, heads.of(name))
                                       : make_scaled_tensor(parts, part, name, heads.of(name));
      if (stored.tensors.emplace(name, tensor).second) continue;
      fail("{} repeats the tensor {} of an earlier part. Check that they are from one model.",
           part.view.name, text_excerpt(name));
    }
  }
  return stored;
}

// The converter's --fuse-qkv stacks the rows of the three projections.
void split_fused_qkv(const Architecture& architecture, Settings& file, TensorEdits& tensors) {
  if (our_name(architecture, LayerName("blk.0.attn_qkv.weight"))) return;
  for (const std::string& name : tensors.matching("blk.#.attn_qkv")) {
    const int heads = file.count("attention.head_count");
    const int kv_heads = file.count_where_used("attention.head_count_kv", heads);
    const std::int64_t size = tensors.rows_of(name) / (heads + 2 * kv_heads);
    const bool is_interleaved = architecture.rope == Architecture::Rope::interleaved;
    if (is_interleaved && size % 2 == 0) {
      tensors.reorder_rows(name, (heads + 2 * kv_heads) * size, [=](std::int64_t row) {
        return row < (heads + kv_heads) * size ? interleaved_row(row, size) : row;
      });
    }
    tensors.split(name, {{"blk.#.attn_q", heads * size},
                         {"blk.#.attn_k", kv_heads * size},
                         {"blk.#.attn_v", kv_heads * size}});
  }
}

}  // namespace

std::optional<std::string> look_up_name(std::span<const std::span<const TensorName>> tables,
                                        const LayerName& name) {
  for (size_t table = tables.size(); table-- > 0;) {
    if (auto ours = look_up(tables[table], name)) return ours;
  }
  return std::nullopt;
}

Checkpoint make_checkpoint(Parts parts) {
  const Architecture& architecture = find_architecture(parts[0].metadata);
  Settings file(parts);
  Checkpoint stored = as_in_file(architecture, parts, read_interleaved_heads(architecture, file));
  TensorEdits edits(stored);
  if (architecture.undo) architecture.undo(file, edits);
  split_fused_qkv(architecture, file, edits);

  Checkpoint checkpoint{.name = stored.name, .is_gguf = true};
  const int layers = file.layers();
  const int blocks = file.count("block_count");
  for (const auto& [theirs, tensor] : stored.tensors) {
    const LayerName name(theirs);
    if (name.layer >= layers && name.layer < blocks) {
      // Drafts come from the head's first layer alone.
      const auto ours = name.layer == layers ? name_in_mtp_head(architecture, name) : std::nullopt;
      if (ours) checkpoint.tensors.emplace(*ours, tensor);
      continue;
    }
    const auto ours = our_name(architecture, name);
    if (!ours) {
      fail("{} has the tensor {}, which plait does not support in the architecture {}.",
           stored.name, text_excerpt(theirs), architecture.name);
    }
    TensorEdits(checkpoint).add(*ours, tensor);
  }
  return unstack_experts(std::move(checkpoint));
}

std::string describe_quantization(Parts parts) {
  std::map<std::string_view, double> weights;
  for (const Header& part : parts) {
    for (const auto& [name, entry] : part.tensors) {
      const TensorType* type = find_type(entry.type);
      if (!type || (type->is_float() && type->id != kFp8Id)) continue;
      weights[type->name] += static_cast<double>(element_count(entry.shape).value_or(0));
    }
  }
  std::string names;
  while (!weights.empty()) {
    const auto commonest =
        std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
    names.append(names.empty() ? "" : "+").append(commonest->first);
    weights.erase(commonest);
  }
  return names;
}

}  // namespace plait::formats::gguf
