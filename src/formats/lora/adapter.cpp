#include "formats/lora/adapter.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "formats/json_file.h"
#include "formats/raw_tensor.h"
#include "formats/safetensors.h"
#include "formats/torch_file.h"
#include "formats/vision/tower_tensors.h"
#include "formats/weights.h"

namespace plait::formats::lora {
namespace {

using program::Weight;
using Shape = std::vector<std::int64_t>;

constexpr std::string_view kCure = "Check that the adapter was trained on this model.";

// How the names of a module's two low-rank factors end.
struct Spelling {
  const char* a;
  const char* b;
};
constexpr Spelling kOfLinear{".lora_A.weight", ".lora_B.weight"};
constexpr Spelling kOfEmbedding{".lora_embedding_A", ".lora_embedding_B"};

Settings read_settings(const ModelFiles& files) {
  const auto path = files.is_gguf() ? std::nullopt : files.first_of({"adapter_config.json"});
  if (!path) {
    fail("{} has no adapter_config.json. An adapter is the folder that PEFT saved.", files.name());
  }
  return Settings(Config::read(*path));
}

Checkpoint read_tensors(const ModelFiles& files, const Settings& settings) {
  const auto path = files.first_of({"adapter_model.safetensors", "adapter_model.bin"});
  if (!path) fail("{} has no adapter_model.safetensors, nor adapter_model.bin.", files.name());
  const Checkpoint saved =
      path->extension() == ".bin" ? open_torch_file(*path) : open_safetensors(*path);
  if (saved.tensors.empty()) fail("{} holds no tensors. Save the adapter again.", saved.name);
  Checkpoint result{saved.name};
  int skipped = 0;
  for (const auto& [spelling, tensor] : saved.tensors) {
    std::string name = spelling;
    for (const std::string_view wrapper : {"base_model.model.", "base_layer."}) {
      if (const size_t at = name.find(wrapper); at != name.npos) name.erase(at, wrapper.size());
    }
    const auto is_in = [&](const char* part) { return name.find(part) != name.npos; };
    // A module that PEFT wrapped has its factors under `lora_`, and its own tensors under
    // `base_layer`. If it is no target, PEFT does not wrap it now, and has no place for either.
    const bool is_wrapped = is_in(".lora_") || spelling.find(".base_layer.") != spelling.npos;
    if (is_wrapped &&
        !settings.is_target(name.substr(0, std::min(name.find(".lora_"), name.rfind('.'))))) {
      ++skipped;
      continue;
    }
    result.tensors[name] = tensor;
  }
  if (skipped > 0 && result.tensors.empty()) {
    fail("adapter_config.json targets none of the modules in {}. Check its target_modules.",
         saved.name);
  }
  if (skipped > 0) {
    log::info("As PEFT does, plait skips {} tensors of {}, whose modules are not targets.", skipped,
              saved.name);
  }
  return result;
}

std::string module_of(const std::string& tensor) { return tensor.substr(0, tensor.rfind('.')); }

Shape shape_of(const Weight& weight) {
  if (weight.tensor.is_absorbed) return {weight.tensor.total_rows, weight.rows};
  return {std::max(weight.tensor.total_rows, weight.rows), weight.columns};
}

}  // namespace

Adapter::Adapter(const ModelFiles& files)
    : settings_(read_settings(files)), tensors_(read_tensors(files, settings_)) {
  tower_tensors_ = with_tower_names(tensors_);
  std::erase_if(tensors_.tensors,
                [](const auto& entry) { return !name_in_tower(entry.first).empty(); });
  for (const Checkpoint* each : {&tensors_, &tower_tensors_}) {
    for (const auto& [name, tensor] : each->tensors) names_[tensor.get()] = name;
  }
}

// PEFT wraps every module that has a target's name, and one that is never trained keeps a B of 0.
bool Adapter::changes_tower() const {
  return std::ranges::any_of(tower_tensors_.tensors, [](const auto& entry) {
    const auto& [name, tensor] = entry;
    if (name.ends_with(kOfLinear.a)) return false;
    if (!name.ends_with(kOfLinear.b)) return true;
    tensor->check_readable();
    std::vector<float> values(element_count(tensor->shape()).value_or(0));
    tensor->read(0, values);
    return std::ranges::count(values, 0.0F) != std::ssize(values);
  });
}

// The model may not run all of the tower's layers, so their tensors may go unused.
Merger Adapter::fit_tower(const program::Program& tower) const {
  Adapter own = *this;
  own.tensors_ = tower_tensors_;
  std::erase_if(own.tensors_.tensors, [&](const auto& entry) {
    return std::ranges::none_of(tower.weights, [&](const Weight& weight) {
      const std::string& name = weight.tensor.name;
      return entry.first == name || entry.first.starts_with(module_of(name) + ".lora_");
    });
  });
  return own.fit(tower, false);
}

bool Adapter::unties_tables_of(const program::Program& program) const {
  const std::vector<std::string> tables = vocabulary_tables(program);
  const bool has_logits =
      std::ranges::count(program.outputs, program::kLogits, &program::Output::name) > 0;
  if (tables.size() != 1 || !has_logits) return false;
  for (const std::string& module :
       {module_of(tables[0]), std::string("lm_head"), std::string("embed_out")}) {
    for (const char* suffix : {".weight", kOfLinear.a, kOfEmbedding.a}) {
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

std::optional<Delta> Adapter::find_delta(const Weight& weight, bool is_embedding) const {
  const Spelling& spelling = is_embedding ? kOfEmbedding : kOfLinear;
  const auto a = tensors_.find(module_of(weight.tensor.name) + spelling.a);
  if (!a || weight.role == Weight::Role::vector) return std::nullopt;
  const std::string& spelled = names_.at(a.get());
  const std::string module = spelled.substr(0, spelled.rfind(spelling.a));
  const auto b = tensors_.find(module + spelling.b);
  const std::int64_t rank = settings_.rank(module);
  const std::int64_t outputs = shape_of(weight)[is_embedding ? 1 : 0];
  const std::int64_t inputs = shape_of(weight)[is_embedding ? 0 : 1];
  if (!b || a->shape() != Shape{rank, inputs} || b->shape() != Shape{outputs, rank}) {
    fail("{}: {} does not have an A of [{}, {}] and a B of [{}, {}], as the configs imply. {}",
         tensors_.name, text_excerpt(module), rank, inputs, outputs, rank, kCure);
  }
  return Delta{a, b, settings_.scale(module)};
}

Merger Adapter::fit(const program::Program& program, bool was_untied) const {
  Merger merger;
  merger.adapter_name_ = tensors_.name;
  if (was_untied) merger.untied_tables_ = vocabulary_tables(program);
  auto unused = tensors_.tensors;
  for (const Weight& weight : program.weights) {
    const std::string& name = weight.tensor.name;
    const bool is_embedding = tensors_.find(module_of(name) + kOfEmbedding.a) != nullptr;
    const Merger::Change change{weight, tensors_.find(name), find_delta(weight, is_embedding),
                                is_embedding};
    if (change.replacement) unused.erase(names_.at(change.replacement.get()));
    if (change.delta) {
      for (const auto& factor : {change.delta->a, change.delta->b})
        unused.erase(names_.at(factor.get()));
    }
    if (change.replacement || change.delta) merger.changes_.emplace(name, change);
  }
  if (!unused.empty()) refuse_misfits(unused);
  return merger;
}

void Adapter::refuse_misfits(const decltype(Checkpoint::tensors)& unused) const {
  fail("{} has {} tensors that the model has no place for, such as {}. {}", tensors_.name,
       unused.size(), text_excerpt(unused.begin()->first), kCure);
}

std::int64_t Merger::reader_bytes() const {
  std::int64_t bytes = 0;
  for (const auto& [name, change] : changes_) {
    if (!change.delta) continue;
    const Shape shape = shape_of(change.weight);
    const std::int64_t columns =
        change.weight.tensor.transposed ? std::ranges::max(shape) : shape[1];
    bytes = std::max(bytes, merging_bytes(*change.delta, columns));
  }
  return bytes;
}

Checkpoint Merger::operator()(const Checkpoint& model) const {
  decltype(Checkpoint::tensors) changed;
  std::set<const StoredTensor*> replaced;
  std::shared_ptr<const StoredTensor> tied;  // It is saved under either name, or both.
  for (const std::string& name : untied_tables_) {
    if (!tied) tied = model.find(name);
    replaced.insert(model.find(name).get());
  }
  for (const std::string& name : untied_tables_) {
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
    if (!tensor) continue;  // The weight reader reports a missing tensor or a wrong shape.
    const bool transposed = tensor->is_input_major() ||
                            (form.transposed && !model.is_gguf && !tensor->is_output_major());
    Shape shape = tensor->shape();
    if (transposed) std::ranges::reverse(shape);
    if (change.delta && shape == shape_of(change.weight)) {
      tensor = make_merged_tensor(tensor, *change.delta, transposed || change.is_embedding, kept);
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
