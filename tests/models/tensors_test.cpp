// Checkpoints whose tensors are not quite those that the config implies.
#include <gmock/gmock.h>

#include <algorithm>

#include "backend/reference/reference_backend.h"
#include "expected_logits.h"
#include "formats/weights.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::models {
namespace {

class PlainTensor final : public formats::StoredTensor {
 public:
  PlainTensor(std::vector<std::int64_t> shape, std::vector<float> values)
      : shape_(std::move(shape)), values_(std::move(values)) {}

  const std::vector<std::int64_t>& shape() const override { return shape_; }
  void check_readable() const override {}
  void read(std::int64_t first_element, std::span<float> out) const override {
    std::copy_n(values_.begin() + first_element, out.size(), out.begin());
  }
  std::vector<std::int64_t> read_integers() const override { return {}; }

 private:
  std::vector<std::int64_t> shape_;
  std::vector<float> values_;
};

struct OpenedFixture {
  explicit OpenedFixture(const std::string& family)
      : folder(test::fixture("models/" + family)),
        files(folder.string()),
        model(record(formats::read_model_config(files))),
        weights(formats::open_checkpoint(files)) {}

  void put(const std::string& name, std::vector<std::int64_t> shape, std::vector<float> values) {
    weights.tensors[name] = std::make_shared<PlainTensor>(std::move(shape), std::move(values));
  }
  void expect_transformers_logits() const {
    test::expect_logits(*backend::make_reference_backend(), model, weights,
                        folder / "expected-logits.bin", 1e-4F, 8);
  }
  std::string refusal() const {
    return test::error_of([&] { formats::make_weight_source(weights, model.program); });
  }

  test::Path folder;
  formats::ModelFiles files;
  Model model;
  formats::Checkpoint weights;
};

TEST(Tensors, TiedTablesAreComparedToTheirLastElement) {
  OpenedFixture tied("qwen3");
  const auto embedding = tied.weights.find("model.embed_tokens.weight");
  std::vector<float> values(embedding->shape()[0] * embedding->shape()[1]);
  embedding->read(0, values);
  tied.put("lm_head.weight", embedding->shape(), values);
  tied.expect_transformers_logits();

  values.back() += 1;
  tied.put("lm_head.weight", embedding->shape(), values);
  EXPECT_THROW(formats::make_weight_source(tied.weights, tied.model.program), formats::OwnLmHead);
}

TEST(Tensors, GptNeoxTakesItsLmHeadUnderTheNameThatTransformers5GivesIt) {
  OpenedFixture neox("gpt_neox");
  auto entry = neox.weights.tensors.extract("embed_out.weight");
  ASSERT_TRUE(entry);
  entry.key() = "lm_head.weight";
  neox.weights.tensors.insert(std::move(entry));
  neox.expect_transformers_logits();
}

TEST(Tensors, UnusedOnesAreRefusedUnlessTheyAreKnownToBeHarmless) {
  OpenedFixture mistral("mistral");
  for (const char* name : {"model.layers.0.self_attn.rotary_emb.inv_freq", "mtp.fc.weight",
                           "model.visual.merger.weight", "v_head.summary.weight"}) {
    mistral.put(name, {2}, {1, 2});
  }
  mistral.put("model.layers.0.mlp.up_proj.bias", {2}, {0, 0});
  mistral.expect_transformers_logits();

  for (const std::string name : {"model.layers.0.self_attn.q_norm.weight", "lm_head.bias",
                                 "model.layers.2.mlp.up_proj.weight"}) {
    mistral.put(name, {2}, {0, 1});
    EXPECT_THAT(mistral.refusal(), testing::HasSubstr("no use for, such as \"" + name));
    mistral.weights.tensors.erase(name);
  }
}

}  // namespace
}  // namespace plait::models
