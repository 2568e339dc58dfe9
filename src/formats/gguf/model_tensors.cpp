// The tensors of a GGUF model, under the names that families ask for.
#include <algorithm>

#include "base/error.h"
#include "formats/experts.h"
#include "formats/gguf/architectures.h"
#include "formats/gguf/model.h"
#include "formats/gguf/scales.h"
#include "formats/gguf/tensor.h"
#include "formats/gguf/types.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"
#include "formats/row_view.h"

namespace plait::formats::gguf {
namespace {

std::optional<std::string> our_name(const Architecture& architecture, std::string name) {
  if (!name.ends_with(".weight") && !name.ends_with(".bias")) return std::nullopt;
  const std::string suffix = name.substr(name.rfind('.'));
  name.resize(name.size() - suffix.size());

  constexpr std::string_view kBlock = "blk.";
  std::string layer;
  if (name.starts_with(kBlock)) {
    const size_t end = name.find_first_not_of("0123456789", kBlock.size());
    layer = name.substr(kBlock.size(), end - kBlock.size());
    name.replace(kBlock.size(), layer.size(), "#");
  }
  for (const auto names : {architecture.other_tensors, architecture.tensors}) {
    const auto found = std::ranges::find(names, name, &TensorName::gguf);
    if (found == names.end()) continue;
    std::string ours(found->ours);
    if (const size_t mark = ours.find('#'); mark != ours.npos) ours.replace(mark, 1, layer);
    return ours.ends_with(".sinks") ? ours : ours + suffix;
  }
  return std::nullopt;
}

struct InterleavedHeads {
  int queries = 0;
  int keys = 0;

  int of(std::string_view tensor) const {
    if (tensor.find(".attn_q.") != tensor.npos) return queries;
    return tensor.find(".attn_k.") != tensor.npos ? keys : 0;
  }
};

InterleavedHeads read_interleaved_heads(const Architecture& architecture, const Header& header) {
  if (architecture.rope != Architecture::Rope::interleaved) return {};
  Settings file(header);
  const int heads = file.count("attention.head_count");
  return {heads, file.count("attention.head_count_kv", heads)};
}

using NamedTensors = std::vector<std::pair<std::string, std::shared_ptr<const StoredTensor>>>;

// The converter's --fuse-qkv stacks the rows of the three projections. Returns the three, under the
// names that they have in a file without that option.
NamedTensors split_fused_qkv(const Architecture& architecture, Parts parts, const Header& part,
                             const std::string& name) {
  Settings file(parts[0]);
  const int heads = file.count("attention.head_count");
  const int kv_heads = file.count("attention.head_count_kv", heads);
  const auto fused = make_scaled_tensor(parts, part, name);
  const std::int64_t head_size = fused->shape()[0] / (heads + 2 * kv_heads);
  if (fused->shape()[0] != head_size * (heads + 2 * kv_heads) || head_size % 2 != 0) {
    fail("{}: the {} rows of tensor {} do not make {} query heads and {} key and value heads.",
         part.view.name, fused->shape()[0], text_excerpt(name), heads, kv_heads);
  }

  NamedTensors tensors;
  std::int64_t first_row = 0;
  for (const auto& [letter, count] : {std::pair{'q', heads}, {'k', kv_heads}, {'v', kv_heads}}) {
    const bool interleaved = architecture.rope == Architecture::Rope::interleaved && letter != 'v';
    const auto stored_row = [first_row, head_size, interleaved](std::int64_t row) {
      return first_row + (interleaved ? interleaved_row(row, head_size) : row);
    };
    tensors.emplace_back(std::string(name).replace(name.find("qkv"), 3, 1, letter),
                         view_rows(fused, count * head_size, stored_row));
    first_row += count * head_size;
  }
  return tensors;
}

}  // namespace

Checkpoint make_checkpoint(Parts parts) {
  const Architecture& architecture = find_architecture(parts[0].metadata);
  const InterleavedHeads heads = read_interleaved_heads(architecture, parts[0]);
  Checkpoint checkpoint{.name = parts[0].view.name, .is_gguf = true};
  const auto add = [&](const Header& part, const std::string& name,
                       const std::shared_ptr<const StoredTensor>& tensor) {
    const auto ours = our_name(architecture, name);
    if (!ours) {
      fail("{} has the tensor {}, which plait does not support in the architecture {}.",
           part.view.name, text_excerpt(name), architecture.name);
    }
    if (!checkpoint.tensors.emplace(*ours, tensor).second) {
      fail("{} repeats the tensor {} of an earlier part. Check that they are from one model.",
           part.view.name, text_excerpt(name));
    }
  };
  for (const Header& part : parts) {
    for (const auto& [name, entry] : part.tensors) {
      const bool is_of_rope =
          name == kRopeDivisors || name == kLongRopeFactors || name == kShortRopeFactors;
      if (is_of_rope && architecture.rope != Architecture::Rope::none) continue;
      if (is_scale(parts, name)) continue;
      if (name.find(".attn_qkv.") == name.npos || our_name(architecture, name)) {
        add(part, name, make_scaled_tensor(parts, part, name, heads.of(name)));
        continue;
      }
      for (const auto& [each, view] : split_fused_qkv(architecture, parts, part, name)) {
        add(part, each, view);
      }
    }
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
