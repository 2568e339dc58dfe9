#include "models/embedding.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "formats/tensor_edits.h"
#include "models/blocks/encoder.h"
#include "models/families/registry.h"

namespace plait::models {
namespace {

using formats::EmbeddingSettings;
using formats::HeadModule;
using formats::Pooling;
using Score = EmbeddingSettings::Score;

constexpr std::string_view kTensorsOfHeads[] = {
    "cls.*", "*pooler.*", "lm_head.*", "classifier.*", "head.*", "decoder.*", "score.weight"};

// Early BERT and nomic-bert have these names, which transformers changes as it loads.
constexpr std::pair<std::string_view, std::string_view> kOlderNames[] = {
    {"Norm.gamma", "Norm.weight"},
    {"Norm.beta", "Norm.bias"},
    {"encoder.layers.", "layers."},
    {"emb_ln.", "embeddings.LayerNorm."},
    {".attn.out_proj.", ".self_attn.o_proj."},
    {".fc11.", ".up_proj."},
    {".fc12.", ".gate_proj."},
    {".fc2.", ".down_proj."},
    {".norm1.", ".post_attention_layernorm."},
    {".norm2.", ".post_mlp_layernorm."}};

// Attention with equal scores gives the last token the mean of them all. A head that follows then
// runs in the same program, on any device.
ValueId mean_of_tokens(Builder& b, ValueId x, bool is_causal) {
  constexpr int kHeadSize = 64;
  const int heads = ceil_div(b.width(x), kHeadSize);
  const ValueId values = b.slice(x, 0, heads * kHeadSize);
  const ValueId zeros = b.scale(values, 0);
  const ValueId means = b.attention(
      zeros, zeros, values,
      {.heads = heads, .kv_heads = heads, .head_size = kHeadSize, .scale = 1, .causal = is_causal});
  return b.slice(means, 0, b.width(x));
}

ValueId record_module(Builder& b, ValueId x, const HeadModule& module) {
  if (module.kind == HeadModule::Kind::layer_norm) return LayerNorm{1e-5F}(b, x, module.name);
  ValueId out = exact_linear(b, x, module.outputs, module.name, module.has_bias);
  if (module.activation != program::Activation::none) out = b.activate(out, module.activation);
  if (!module.adds_input) return out;
  if (b.width(x) == module.outputs) return b.add(out, x);
  return b.add(out, exact_linear(b, x, module.outputs, module.name + ".residual", false));
}

// A reranker that was trained to answer "yes" or "no" needs only two rows of its lm_head.
ValueId record_logit_score(Builder& b, ValueId x, const Architecture& model,
                           const EmbeddingSettings& settings) {
  const bool has_labels = settings.score == Score::two_labels;
  const int rows = has_labels ? 2 : model.hparams.vocabulary;
  const std::string table = has_labels ? "score.weight" : model.lm_head.name;
  const auto logit = [&](int row) {
    if (table.empty() || row >= rows) fail("The reranker has no logit for the token {}.", row);
    return b.linear(x, 1,
                    {.name = table, .first_row = row, .total_rows = rows, .stays_float = true});
  };
  const ValueId yes = logit(settings.true_token);
  const std::optional<int> no = has_labels ? 1 : settings.false_token;
  return no ? b.subtract(yes, logit(*no)) : yes;
}

// The decoders' classifiers are all alike.
void use_classifier(const Config& config, Architecture& model, EmbeddingSettings& settings) {
  const auto names = config.section("id2label");
  const int labels = names ? static_cast<int>(names->to_json().size())
                           : config.integer("num_labels", {1, 1 << 20}, 2);
  config.ignore("id2label");
  if (labels != 1) {
    config.refuse("architectures",
                  fmt::format("names a model for SequenceClassification with {} labels, but plait "
                              "runs only those with one, as rerankers",
                              labels));
  }
  settings.pooling = model.classifier ? model.classifier_pooling : Pooling::last_token;
  if (model.classifier) return;
  model.classifier = [](Builder& b, ValueId x) { return exact_linear(b, x, 1, "score", false); };
}

}  // namespace

bool is_embedding_model(const formats::ModelFiles& files, const Config& config) {
  if (!supports(config, Task::embedding)) return false;
  if (!supports(config, Task::generation)) return true;
  if (config.text("model_type") != "qwen3")
    return config.flag("use_bidirectional_attention", false);
  // Qwen3-Embedding has the config of a model that generates text. It is known by a class with no
  // lm_head, such as Qwen3Model, or by the files of sentence-transformers.
  const auto has_no_lm_head = [](const std::string& name) { return name.ends_with("Model"); };
  return std::ranges::any_of(config.texts("architectures"), has_no_lm_head) ||
         formats::is_sequence_classifier(config) || formats::has_embedding_settings(files, config);
}

Model record_embedding_model(const Config& config, EmbeddingSettings& settings) {
  Architecture model = read_architecture(
      config.with_values(dump_json({{std::string(kReadsPairs), settings.reranks()}})),
      Task::embedding);
  if (settings.score == Score::classifier) use_classifier(config, model, settings);
  Builder b;
  std::vector<ValueId> residuals;
  ValueId x = record_hidden_states(b, model, residuals);
  const bool has_head = settings.reranks() || !settings.modules.empty();
  const bool takes_mean = settings.pooling == Pooling::mean;
  if (takes_mean && has_head) x = mean_of_tokens(b, x, !model.hparams.is_encoder);
  for (const HeadModule& module : settings.modules) x = record_module(b, x, module);
  if (settings.score == Score::classifier) x = model.classifier(b, x);
  if (settings.score >= Score::token_logits) x = record_logit_score(b, x, model, settings);
  using Rows = program::Output::Rows;
  b.output(kHiddenStates, x, takes_mean && !has_head ? Rows::every_token : Rows::picked);
  return {std::move(model.hparams), std::move(b).finish()};
}

formats::Checkpoint tensors_for_embedding(formats::Checkpoint checkpoint,
                                          const program::Program& program) {
  formats::TensorEdits edits(checkpoint);
  for (const std::string& name : edits.matching("*encoder.layers.*.attn.Wqkv")) {
    const std::string module = name.substr(0, name.rfind("attn.Wqkv")) + "self_attn.";
    const std::int64_t rows = edits.rows_of(name) / 3;
    edits.split(name,
                {{module + "q_proj", rows}, {module + "k_proj", rows}, {module + "v_proj", rows}});
  }
  for (auto& [name, tensor] : std::exchange(checkpoint.tensors, {})) {
    std::string modern = name;
    for (const auto& [older, newer] : kOlderNames) {
      if (const size_t at = modern.find(older); at != modern.npos) {
        modern.replace(at, older.size(), newer);
      }
    }
    checkpoint.tensors[modern] = std::move(tensor);
  }
  const auto is_used = [&](const formats::TensorPointer& tensor) {
    return std::ranges::any_of(program.weights, [&](const program::Weight& weight) {
      return checkpoint.find(weight.tensor.name) == tensor;
    });
  };
  for (const std::string_view pattern : kTensorsOfHeads) {
    for (const std::string& name : edits.matching(pattern)) {
      if (!is_used(checkpoint.tensors.at(name))) edits.take(name);
    }
  }
  return checkpoint;
}

}  // namespace plait::models
