// The embedding models: BERT and Qwen3-Embedding.
#include "base/json.h"
#include "formats/embedding_settings.h"
#include "formats/mlc/families/family.h"

namespace plait::formats::mlc {
namespace {

// MLC does not copy the files of sentence-transformers. It pools an encoder by its first token, and
// a decoder by its last, unless the config says otherwise.
void add_pooling(const Config& file, const char* usual, Json& config) {
  const auto metadata = file.section("embedding_metadata");
  const std::string strategy = metadata ? metadata->text("pooling_strategy", usual) : usual;
  config[std::string(kEmbeddingSection)]["pooling_mode"] =
      strategy == "last" ? "lasttoken" : strategy;
  file.ignore("embedding_metadata");
  file.ignore("model_task");
}

void finish_bert(const Config& file, Json& config) {
  config["model_type"] = "bert";
  add_pooling(file, "cls", config);
}

void undo_bert(const Sizes& sizes, TensorEdits& tensors) {
  tensors.split("encoder.layer.#.attention.self.qkv",
                {{"encoder.layer.#.attention.self.query", sizes.hidden},
                 {"encoder.layer.#.attention.self.key", sizes.hidden},
                 {"encoder.layer.#.attention.self.value", sizes.hidden}});
}

std::int64_t inputs_in_bert(const Sizes& sizes, const std::string& module) {
  const bool is_of_mlp =
      module.ends_with(".output.dense") && module.find("attention") == module.npos;
  return is_of_mlp ? sizes("intermediate_size") : 0;
}

constexpr Rename kQwenEmbeddingRenames[] = {{"self_attn.c_attn", "self_attn.qkv_proj"}};

void finish_qwen_embedding(const Config& file, Json& config) {
  config["model_type"] = "qwen3";
  add_pooling(file, "last", config);
}

constexpr Family kEmbeddingFamilies[] = {
    {"bert", undo_bert, {}, finish_bert, inputs_in_bert},
    {"bert-bge", undo_bert, {}, finish_bert, inputs_in_bert},
    {"qwen3-embedding", unstack_projections, kQwenEmbeddingRenames, finish_qwen_embedding},
};

}  // namespace

std::span<const Family> embedding_families() { return kEmbeddingFamilies; }

}  // namespace plait::formats::mlc
