// BERT, which also stands for RoBERTa and XLM-RoBERTa; ModernBERT, nomic-bert and EmbeddingGemma.
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "formats/embedding_settings.h"
#include "formats/gguf/architectures/common.h"

namespace plait::formats::gguf {
namespace {

constexpr Setting kEncoderSettings[] = {
    {"context_length", "max_position_embeddings"},
    {"embedding_length", "hidden_size"},
    {"feed_forward_length", "intermediate_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.layer_norm_epsilon", "layer_norm_eps", false},
};

constexpr TensorName kBertEmbeddings[] = {
    {"token_embd", "embeddings.word_embeddings"},
    {"token_types", "embeddings.token_type_embeddings"},
    {"position_embd", "embeddings.position_embeddings"},
    {"token_embd_norm", "embeddings.LayerNorm"},
};

// RoBERTa's classifier is BERT's under other names. The converter has taken off its first
// positions.
constexpr TensorName kBertTensors[] = {
    {"blk.#.attn_q", "encoder.layer.#.attention.self.query"},
    {"blk.#.attn_k", "encoder.layer.#.attention.self.key"},
    {"blk.#.attn_v", "encoder.layer.#.attention.self.value"},
    {"blk.#.attn_output", "encoder.layer.#.attention.output.dense"},
    {"blk.#.attn_output_norm", "encoder.layer.#.attention.output.LayerNorm"},
    {"blk.#.ffn_up", "encoder.layer.#.intermediate.dense"},
    {"blk.#.ffn_down", "encoder.layer.#.output.dense"},
    {"blk.#.layer_output_norm", "encoder.layer.#.output.LayerNorm"},
    {"cls", "pooler.dense"},
    {"cls.output", "classifier"},
};

constexpr TensorName kNomicTensors[] = {
    {"blk.#.attn_q", "layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj"},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj"},
    {"blk.#.attn_output_norm", "layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj"},
    {"blk.#.layer_output_norm", "layers.#.post_mlp_layernorm"},
};

constexpr TensorName kModernBertTensors[] = {
    {"token_embd", "embeddings.tok_embeddings"},
    {"token_embd_norm", "embeddings.norm"},
    {"blk.#.attn_norm", "layers.#.attn_norm"},
    {"blk.#.attn_qkv", "layers.#.attn.Wqkv"},
    {"blk.#.attn_output", "layers.#.attn.Wo"},
    {"blk.#.ffn_norm", "layers.#.mlp_norm"},
    {"blk.#.ffn_up", "layers.#.mlp.Wi"},
    {"blk.#.ffn_down", "layers.#.mlp.Wo"},
    {"output_norm", "final_norm"},
    {"cls", "head.dense"},
    {"cls.norm", "head.norm"},
    {"cls.output", "classifier"},
};

constexpr TensorName kDenseModules[] = {{"dense_2", "head_modules.0"},
                                        {"dense_3", "head_modules.1"}};

// llama.cpp numbers the kinds of pooling from 1, and has one more for rerankers.
constexpr const char* kPoolingModes[] = {"mean", "cls", "lasttoken"};
constexpr int kRankPooling = 4;

bool has_tensor(const Settings& file, std::string_view name) {
  return !file.shape_of(name).empty();
}

const char* read_pooling_mode(Settings& file, std::string_view key, const char* usual) {
  const double type = file.number(key, 0);
  if (type == 0 || type == kRankPooling) return usual;
  if (type != 1 && type != 2 && type != 3) file.require(key, 1);
  return kPoolingModes[static_cast<int>(type) - 1];
}

void add_pooling_or_classifier(Settings& file, Json& config) {
  config[std::string(kEmbeddingSection)]["pooling_mode"] =
      read_pooling_mode(file, "pooling_type", "mean");
  file.key("classifier.output_labels");
  const std::vector<std::int64_t> shape = file.shape_of("cls.output.weight");
  if (shape.empty()) return;
  config["architectures"] = {"EncoderForSequenceClassification"};
  config["num_labels"] = shape.size() == 1 ? 1 : shape[0];
  if (has_tensor(file, "cls.weight")) return;
  fail(
      "This GGUF file is a cross-encoder without its pooler, which llama.cpp's converter leaves "
      "out "
      "of BERT, so its scores would be wrong. Name the Hugging Face model that it was converted "
      "from.");
}

void finish_bert(Settings& file, Json& config) {
  add_pooling_or_classifier(file, config);
  const std::vector<std::int64_t> types = file.shape_of("token_types.weight");
  config["type_vocab_size"] = types.size() == 2 ? types[0] : 1;
}

// The converter drops the sizes of 1.
void undo_bert(Settings& file, TensorEdits& tensors) {
  for (const char* name : {"token_types.weight", "cls.output.weight"}) {
    tensors.reshape(name, {-1, file.count("embedding_length")});
  }
}

void finish_modern_bert(Settings& file, Json& config) {
  add_pooling_or_classifier(file, config);
  // The converter takes `norm_eps` for an RMSNorm's.
  config["norm_eps"] = file.number("attention.layer_norm_rms_epsilon",
                                   file.number("attention.layer_norm_epsilon", 1e-5));
  config["global_rope_theta"] = config["rope_theta"];
  config["local_rope_theta"] = file.number("rope.freq_base_swa", 10000);
  config["local_attention"] = file.number(kWindow);
  constexpr std::string_view kPattern = "attention.sliding_window_pattern";
  if (file.is_list(kPattern)) {
    add_mixed_windows(file, config, file.number(kWindow), 1);
  } else {
    config["global_attn_every_n_layers"] = file.count(kPattern, 3);
  }
  config["hidden_activation"] = file.text("hidden_activation", "gelu");
  config["norm_bias"] = has_tensor(file, "token_embd_norm.bias");
  config["classifier_bias"] = has_tensor(file, "cls.bias");
  config["classifier_activation"] = file.text("classifier.activation", "gelu");
  config["classifier_pooling"] = read_pooling_mode(file, "classifier.pooling_type", "mean");
}

void finish_gemma_embedding(Settings& file, Json& config) {
  finish_gemma3(file, config);
  add_pooling_or_classifier(file, config);
  config["use_bidirectional_attention"] = true;
  Json& section = config[std::string(kEmbeddingSection)];
  for (const TensorName& module : kDenseModules) {
    for (const char* side : {"in", "out"}) file.key(fmt::format("{}_feat_{}", module.gguf, side));
    const std::vector<std::int64_t> shape = file.shape_of(fmt::format("{}.weight", module.gguf));
    if (!shape.empty()) section["dense"].push_back(shape[0]);
  }
  if (section.contains("dense")) return;
  log::warning(
      "This GGUF file of EmbeddingGemma has no Dense modules, so its vectors are not those of "
      "sentence-transformers. Convert it with --sentence-transformers-dense-modules.");
}

// clang-format off
constexpr Architecture kEncoderArchitectures[] = {
    {"bert", "bert", Rope::none, kEncoderSettings, {kBertEmbeddings, kBertTensors}, finish_bert,
     undo_bert},
    {"gemma-embedding", "gemma3_text", Rope::whole, kLlamaSettings,
     {kLlamaTensors, kHeadNorms, kNormsAfterBranches, kDenseModules}, finish_gemma_embedding},
    {"modern-bert", "modernbert", Rope::whole, kEncoderSettings, {kModernBertTensors},
     finish_modern_bert, undo_bert},
    {"nomic-bert", "nomic_bert", Rope::whole, kEncoderSettings, {kBertEmbeddings, kNomicTensors},
     finish_bert, undo_bert},
};
// clang-format on

}  // namespace

void add_decoder_pooling(Settings& file, Json& config) {
  const double type = file.number("pooling_type", 0);
  if (type == 0) return;
  Json& section = config[std::string(kEmbeddingSection)];
  section["pooling_mode"] = read_pooling_mode(file, "pooling_type", "lasttoken");
  section["two_labels"] = type == kRankPooling;
  file.key("classifier.output_labels");
}

std::span<const Architecture> encoder_architectures() { return kEncoderArchitectures; }

}  // namespace plait::formats::gguf
