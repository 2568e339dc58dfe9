// The tensors of a GGUF model, under the names that families ask for.
#include <algorithm>

#include "base/error.h"
#include "formats/experts.h"
#include "formats/gguf/architectures.h"
#include "formats/gguf/model.h"
#include "formats/gguf/tensor.h"
#include "formats/gguf/types.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"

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

}  // namespace

Checkpoint make_checkpoint(Parts parts) {
  const Architecture& architecture = find_architecture(parts[0].metadata);
  const InterleavedHeads heads = read_interleaved_heads(architecture, parts[0]);
  Checkpoint checkpoint{.name = parts[0].view.name, .is_gguf = true};
  for (const Header& part : parts) {
    for (const auto& [name, entry] : part.tensors) {
      const bool is_of_rope =
          name == kRopeDivisors || name == kLongRopeFactors || name == kShortRopeFactors;
      if (is_of_rope && architecture.rope != Architecture::Rope::none) continue;
      const auto ours = our_name(architecture, name);
      if (!ours) {
        fail("{} has the tensor {}, which plait does not support in the architecture {}.",
             part.view.name, text_excerpt(name), architecture.name);
      }
      auto tensor = make_tensor(part, name, heads.of(name));
      if (!checkpoint.tensors.emplace(*ours, std::move(tensor)).second) {
        fail("{} repeats the tensor {} of an earlier part. Check that they are from one model.",
             part.view.name, text_excerpt(name));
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
      if (!type || type->format.is_float()) continue;
      weights[type->name] += static_cast<double>(element_count(entry.shape).value_or(0));
    }
  }
  std::string names;
  while (!weights.empty()) {
    const auto most =
        std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
    names.append(names.empty() ? "" : "+").append(most->first);
    weights.erase(most);
  }
  return names;
}

}  // namespace plait::formats::gguf
