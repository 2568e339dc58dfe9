// The tensors of a GGUF model, under the names that families ask for.
#include <algorithm>

#include "base/error.h"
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
  const auto found = std::ranges::find(architecture.tensors, name, &TensorName::gguf);
  if (found == architecture.tensors.end()) return std::nullopt;
  std::string ours(found->ours);
  if (const size_t mark = ours.find('#'); mark != ours.npos) ours.replace(mark, 1, layer);
  return ours + suffix;
}

int interleaved_heads(const Architecture& architecture, const Config& metadata,
                      std::string_view tensor) {
  const bool is_key = tensor.find(".attn_k.") != tensor.npos;
  const bool is_query = tensor.find(".attn_q.") != tensor.npos;
  if (!architecture.interleaves_heads || (!is_key && !is_query)) return 0;
  constexpr Config::Range kRange{1, 1 << 16};
  const std::string key = fmt::format("{}.attention.head_count", architecture.name);
  const int heads = metadata.integer(key, kRange);
  return is_query ? heads : metadata.integer(key + "_kv", kRange, heads);
}

}  // namespace

Checkpoint make_checkpoint(Parts parts) {
  const Config& metadata = parts[0].metadata;
  const Architecture& architecture = find_architecture(metadata);
  Checkpoint checkpoint{.name = parts[0].view.name, .is_gguf = true};
  for (const Header& part : parts) {
    for (const auto& [name, entry] : part.tensors) {
      if (name == kRopeDivisors && architecture.has_rope) continue;
      const auto ours = our_name(architecture, name);
      if (!ours) {
        fail("{} has the tensor {}, which plait does not support in the architecture {}.",
             part.view.name, text_excerpt(name), architecture.name);
      }
      auto tensor = make_tensor(part, name, interleaved_heads(architecture, metadata, name));
      if (!checkpoint.tensors.emplace(*ours, std::move(tensor)).second) {
        fail("{} repeats the tensor {} of an earlier part. Check that they are from one model.",
             part.view.name, text_excerpt(name));
      }
    }
  }
  return checkpoint;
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
