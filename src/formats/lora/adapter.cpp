#include "formats/lora/adapter.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "formats/json_file.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "formats/weights.h"

namespace plait::formats::lora {
namespace {

using program::Weight;
using Shape = std::vector<std::int64_t>;

constexpr std::string_view kCure = "Check that the adapter was trained on this model.";

// The last parts of the names of a delta's factors.
struct Spelling {
  const char* a;
  const char* b;
};
constexpr Spelling kOfProduct{".lora_A.weight", ".lora_B.weight"};
constexpr Spelling kOfTable{".lora_embedding_A", ".lora_embedding_B"};

Settings read_settings(const ModelFiles& files) {
  const auto path = files.is_gguf() ? std::nullopt : files.first_of({"adapter_config.json"});
  if (!path) {
    fail("{} has no adapter_config.json. --lora takes the folder that PEFT saved.", files.name());
  }
  return Settings(Config::read(*path));
}

Checkpoint read_tensors(const ModelFiles& files) {
  const auto path = files.first_of({"adapter_model.safetensors", "adapter_model.bin"});
  if (!path) fail("{} has no adapter_model.safetensors, nor adapter_model.bin.", files.name());
  const Checkpoint saved =
      path->extension() == ".bin" ? open_torch_file(*path) : open_safetensors(*path);
  if (saved.tensors.empty()) fail("{} holds no tensors. Save the adapter again.", saved.name);
  Checkpoint result{saved.name};
  for (const auto& [spelling, tensor] : saved.tensors) {
    std::string name = spelling;
    for (const std::string_view wrapper : {"base_model.model.", "base_layer."}) {
      if (const size_t at = name.find(wrapper); at != name.npos) name.erase(at, wrapper.size());
    }
    // Of a multimodal model, only the text model runs.
    const auto is_in = [&](const char* part) { return name.find(part) != name.npos; };
    if (is_in("vision_tower.") || is_in("visual.") || is_in("multi_modal_projector.")) continue;
    result.tensors[name] = tensor;
  }
  return result;
}

std::string module_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

Shape shape_of(const Weight& weight) {
  return {std::max(weight.tensor.total_rows, weight.rows), weight.columns};
}

}  // namespace

Adapter::Adapter(const ModelFiles& files)
    : settings_(read_settings(files)), tensors_(read_tensors(files)) {
  for (const auto& [name, tensor] : tensors_.tensors) names_[tensor.get()] = name;
}

bool Adapter::parts_tables_of(const program::Program& program) const {
  const std::vector<std::string> tables = vocabulary_tables(program);
  const bool has_logits =
      std::ranges::count(program.outputs, program::kLogits, &program::Output::name) > 0;
  if (tables.size() != 1 || !has_logits) return false;
  for (const std::string& module :
       {module_of(tables[0]), std::string("lm_head"), std::string("embed_out")}) {
    for (const char* suffix : {".weight", kOfProduct.a, kOfTable.a}) {
      if (tensors_.find(module + suffix)) return true;
    }
  }
  return false;
}

Config Adapter::untied(const Config& config) {
  Json settings = config.to_json();
  settings["tie_word_embeddings"] = false;
  return {std::move(settings), "The model's config"};
}

std::optional<Delta> Adapter::find_delta(const Weight& weight, bool is_looked_up) const {
  const Spelling& spelling = is_looked_up ? kOfTable : kOfProduct;
  const auto a = tensors_.find(module_of(weight.tensor.name) + spelling.a);
  if (!a || weight.role == Weight::Role::vector) return std::nullopt;
  const std::string& spelled = names_.at(a.get());
  const std::string module = spelled.substr(0, spelled.rfind(spelling.a));
  const auto b = tensors_.find(module + spelling.b);
  const std::int64_t rank = settings_.rank(module);
  const std::int64_t outputs = shape_of(weight)[is_looked_up ? 1 : 0];
  const std::int64_t inputs = shape_of(weight)[is_looked_up ? 0 : 1];
  if (!b || a->shape() != Shape{rank, inputs} || b->shape() != Shape{outputs, rank}) {
    fail("{}: {} does not have an A of [{}, {}] and a B of [{}, {}], as the configs imply. {}",
         tensors_.name, text_excerpt(module), rank, inputs, outputs, rank, kCure);
  }
  return Delta{a, b, settings_.scale(module)};
}

Merger Adapter::fit(const program::Program& program, bool was_untied) const {
  Merger merger;
  merger.adapter_name_ = tensors_.name;
  if (was_untied) merger.parted_tables_ = vocabulary_tables(program);
  auto unused = tensors_.tensors;
  for (const Weight& weight : program.weights) {
    const std::string& name = weight.tensor.name;
    const bool is_looked_up = tensors_.find(module_of(name) + kOfTable.a) != nullptr;
    const Merger::Change change{weight, tensors_.find(name), find_delta(weight, is_looked_up),
                                is_looked_up};
    if (change.replacement) unused.erase(names_.at(change.replacement.get()));
    if (change.delta) {
      for (const auto& factor : {change.delta->a, change.delta->b})
        unused.erase(names_.at(factor.get()));
    }
    if (change.replacement || change.delta) merger.changes_.emplace(name, change);
  }
  if (unused.empty()) return merger;
  fail("{} has {} tensors that the model has no place for, such as {}. {}", tensors_.name,
       unused.size(), text_excerpt(unused.begin()->first), kCure);
}

std::int64_t Merger::reader_bytes() const {
  std::int64_t most = 0;
  for (const auto& [name, change] : changes_) {
    if (!change.delta) continue;
    const Shape shape = shape_of(change.weight);
    const std::int64_t columns =
        change.weight.tensor.transposed ? std::ranges::max(shape) : shape[1];
    most = std::max(most, merging_bytes(*change.delta, columns));
  }
  return most;
}

Checkpoint Merger::operator()(const Checkpoint& model) const {
  decltype(Checkpoint::tensors) changed;
  std::set<const StoredTensor*> replaced;
  std::shared_ptr<const StoredTensor> tied;  // It is saved under either name, or both.
  for (const std::string& name : parted_tables_) {
    if (!tied) tied = model.find(name);
    replaced.insert(model.find(name).get());
  }
  for (const std::string& name : parted_tables_) {
    if (tied) changed[name] = tied;
  }

  const auto kept = std::make_shared<PerThread<KeptFactor>>();
  for (const auto& [name, change] : changes_) {
    const program::Tensor& form = change.weight.tensor;
    if (model.is_gguf && (form.interleave_rows > 0 ||
                          (change.replacement && (form.transposed || form.addend != 0)))) {
      fail("GGUF rearranges {}, so {} cannot be merged into it. Name the original model.", name,
           adapter_name_);
    }
    auto tensor = changed.contains(name) ? changed.at(name) : model.find(name);
    replaced.insert(tensor.get());
    if (change.replacement) tensor = change.replacement;
    if (!tensor) continue;  // Whoever reads the weights tells of that, and of a wrong shape.
    const bool transposed = form.transposed && !model.is_gguf && !tensor->is_output_major();
    Shape shape = tensor->shape();
    if (transposed) std::ranges::reverse(shape);
    if (change.delta && shape == shape_of(change.weight)) {
      tensor = make_merged_tensor(tensor, *change.delta, transposed || change.is_looked_up, kept);
    }
    changed[name] = tensor;
  }

  Checkpoint result = model;
  result.name = fmt::format("{} with {}", model.name, adapter_name_);
  std::erase_if(result.tensors,
                [&](const auto& entry) { return replaced.contains(entry.second.get()); });
  for (const auto& [name, tensor] : changed) result.tensors[name] = tensor;
  return result;
}

}  // namespace plait::formats::lora
