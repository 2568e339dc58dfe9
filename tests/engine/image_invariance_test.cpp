// Same request, same tokens, with images: for every model in tests/fixtures/vision.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <functional>
#include <numeric>
#include <random>

#include "base/json.h"
#include "engine/core.h"
#include "engine/image_rig.h"
#include "engine/load/mtp_head.h"
#include "engine/ranks/ranks.h"
#include "engine/stand_in_gpu.h"
#include "support/families.h"
#include "support/files.h"
#include "support/thread_ranks.h"

namespace plait::test {
namespace {

class EachTower : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    requests_ = image_requests(Engine(seeing(GetParam())));
    alone_ = answers_alone(seeing(GetParam()), requests_);
  }

  EngineStats expect_same_on(Engine& engine) const {
    expect_answers(run_together(engine, requests_), alone_);
    return engine.stats();
  }

  EngineStats expect_same_with(const std::string& options) const {
    SCOPED_TRACE(options);
    Engine engine(seeing(GetParam(), options));
    return expect_same_on(engine);
  }

  std::vector<Request> requests_;
  std::vector<Result> alone_;
};
INSTANTIATE_TEST_SUITE_P(Images, EachTower, testing::ValuesIn(fixtures_in("vision")),
                         named_by_fixture);

// It is one test, since its solo answers take as long as any of its parts.
TEST_P(EachTower, TokensAndLogprobsAreTheSameWhateverElseGoesOn) {
  // Without these, all else here would pass if images were ignored.
  ASSERT_EQ(requests_[0].prompt, requests_[1].prompt);
  ASSERT_NE(alone_[0].answers[0].logprobs[0], alone_[7].answers[0].logprobs[0]);

  Engine roomy(seeing(GetParam(), "threads=2"));
  EXPECT_EQ(expect_same_on(roomy).encoded_images, 3);
  EXPECT_EQ(expect_same_on(roomy).encoded_images, 3);  // The caches are warm now.
  expect_same_with("prefill_chunk_size=5;max_num_sequence=3");

  size_t longest = 0;
  for (const Request& request : requests_) longest = std::max(longest, request.prompt.size());
  expect_same_with(fmt::format("prefill_chunk_size=23;max_total_sequence_length={}", longest + 32));

  EXPECT_GT(expect_same_with("speculative_mode=ngram;spec_draft_length=3;spec_tree_width=3")
                .draft_tokens_accepted,
            0);

  if (engine::read_mtp_head(engine::Core::of(roomy).models().served())) {
    EXPECT_GT(expect_same_with("speculative_mode=mtp;spec_draft_length=2").draft_tokens, 0);
  }

  LogitTraffic traffic;
  Engine queued = engine::Core::engine_on(
      seeing(GetParam()), [&](ThreadPool& pool) { return make_stand_in_gpu(pool, {}, &traffic); });
  Request greedy = requests_[5];
  greedy.config.logprobs.reset();
  EXPECT_EQ(run(queued, greedy).answers[0].tokens, alone_[5].answers[0].tokens);
  EXPECT_GT(traffic.drawn_steps, 0);
}

// One of each kind: tiles, two-way runs beside windows, and M-RoPE with and without recurrent
// layers.
class EachKindOfTower : public EachTower {};
std::vector<std::string> each_kind_of_tower() {
  std::vector<std::string> all = fixtures_in("vision");
  if (std::getenv("PLAIT_TEST_EVERY_FAMILY") != nullptr) return all;
  std::erase_if(all, [](const std::string& name) {
    return name != "smolvlm" && name != "gemma3" && name != "qwen3_vl" && name != "qwen3_5";
  });
  return all;
}
INSTANTIATE_TEST_SUITE_P(Images, EachKindOfTower, testing::ValuesIn(each_kind_of_tower()),
                         named_by_fixture);

TEST_P(EachKindOfTower, PreemptionADraftModelAndRanksChangeNothing) {
  const Request& first = requests_[0];
  Engine cramped(seeing(GetParam(), fmt::format("max_num_sequence=4;max_total_sequence_length={}",
                                                first.prompt.size() + 96)));
  Request many = first;
  many.config.n = 4;
  many.config.max_tokens = std::min(
      cramped.memory_plan().max_single_sequence_length - static_cast<int>(first.prompt.size()),
      200);
  const std::vector<Request> crowd = {many, requests_[1], requests_[2], many};
  expect_answers(run_together(cramped, crowd), answers_alone(seeing(GetParam()), crowd));
  EXPECT_GT(cramped.stats().preemptions, 0);

  EXPECT_GT(expect_same_with("spec_draft_length=3;additional_models=" + seeing(GetParam()).model)
                .draft_tokens_accepted,
            0);

  const EngineConfig sharded = seeing(GetParam(), "tensor_parallel_shards=2");
  const auto errors = ThreadRanks(2).run([&](backend::Transport& transport) {
    engine::run_as_rank(transport, sharded, [&](const EngineConfig& own) {
      Engine engine(own);
      expect_same_on(engine);
    });
  });
  EXPECT_THAT(errors, testing::Each(""));
}

TEST_P(EachKindOfTower, AnImposedWindowGivesTheSameTokensInAnySteps) {
  const std::string window = "sliding_window_size=24;attention_sink_size=4;";
  Engine engine(seeing(GetParam(), window + "prefill_chunk_size=7"));
  expect_answers(run_together(engine, requests_),
                 answers_alone(seeing(GetParam(), window), requests_));
}

TEST_P(EachKindOfTower, AfterARestartAQuestionAboutAKnownImageNeedsNoTower) {
  const TempDir folder;
  const EngineConfig config = seeing(GetParam(), "prefix_cache_dir=" + folder.path().string());
  const auto after_restart = [&](size_t index, const std::string& salt = "") {
    Engine engine(config);
    Request request = requests_[index];
    request.config.cache_salt = salt;
    const Result result = run(engine, request);
    EXPECT_EQ(result.answers, alone_[index].answers) << index;
    return std::pair(engine.stats().encoded_images, result.usage.cached_tokens);
  };
  const int image_start = requests_[0].images[0].start;
  using testing::Gt, testing::Le, testing::Pair;
  EXPECT_THAT(after_restart(7), Pair(0, 0));  // An earlier release wrote such entries too.
  EXPECT_THAT(after_restart(0), Pair(1, Le(image_start)));
  EXPECT_THAT(after_restart(1), Pair(1, Le(image_start)));
  EXPECT_THAT(after_restart(0), Pair(0, Gt(image_start)));
  EXPECT_EQ(after_restart(2).first, 0);
  EXPECT_THAT(after_restart(0, "another user"), Pair(1, 0));
}

// Writes a checkpoint of random floats with these shapes.
void write_random(const TempDir& folder, const std::string& file,
                  const std::map<std::string, std::vector<int>>& shapes) {
  std::mt19937 random(1);
  std::vector<float> values;
  Json header;
  for (const auto& [name, shape] : shapes) {
    const size_t start = values.size() * sizeof(float);
    for (int left = std::reduce(shape.begin(), shape.end(), 1, std::multiplies()); left > 0;
         --left) {
      values.push_back(static_cast<float>(random() % 200) / 200 - 0.5F);
    }
    header[name] = {{"dtype", "F32"},
                    {"shape", shape},
                    {"data_offsets", {start, values.size() * sizeof(float)}}};
  }
  const std::string text = header.dump();
  const std::uint64_t length = text.size();
  folder.write(file, std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text +
                         std::string(reinterpret_cast<const char*>(values.data()),
                                     values.size() * sizeof(float)));
}

TEST(Images, DraftHeadsAndAdaptersWorkWithThem) {
  const EngineConfig plain = seeing("smolvlm");
  const Engine reader(plain);
  const auto& hparams = engine::Core::of(reader).models().served().hparams;
  const int size = hparams.hidden_size;
  std::vector<Request> requests = image_requests(reader);
  const std::vector<Result> alone = answers_alone(plain, requests);

  const TempDir medusa;
  medusa.write("config.json", R"({"medusa_num_heads": 1})");
  write_random(medusa, "model.safetensors",
               {{"0.0.linear.weight", {size, size}},
                {"0.0.linear.bias", {size}},
                {"0.1.weight", {hparams.vocabulary, size}}});
  const TempDir eagle;
  eagle.write("config.json",
              fmt::format(R"({{"model_type": "llama", "vocab_size": {0}, "hidden_size": {1},
                  "intermediate_size": {1}, "num_hidden_layers": 1, "num_attention_heads": 2,
                  "max_position_embeddings": 2048, "bias": false}})",
                          hparams.vocabulary, size));
  std::map<std::string, std::vector<int>> shapes = {
      {"fc.weight", {size, 2 * size}}, {"layers.0.post_attention_layernorm.weight", {size}}};
  for (const char* matrix : {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate",
                             "mlp.up", "mlp.down"}) {
    shapes[fmt::format("layers.0.{}_proj.weight", matrix)] = {size, size};
  }
  write_random(eagle, "model.safetensors", shapes);
  for (const auto& [mode, head] : {std::pair{"medusa", &medusa}, {"eagle", &eagle}}) {
    Engine engine(seeing("smolvlm", fmt::format("spec_draft_length=2;spec_tree_width=2;"
                                                "speculative_mode={};additional_models={}",
                                                mode, head->path().string())));
    expect_answers(run_together(engine, requests), alone);
    EXPECT_GT(engine.stats().draft_tokens_accepted, 0) << mode;
  }

  const TempDir adapter;
  adapter.write("adapter_config.json",
                R"({"peft_type": "LORA", "r": 2, "lora_alpha": 4, "target_modules": ["o_proj"],
                    "layers_to_transform": [0]})");
  const std::string module = "base_model.model.model.text_model.layers.0.self_attn.o_proj.";
  write_random(adapter, "adapter_model.safetensors",
               {{module + "lora_A.weight", {2, size}}, {module + "lora_B.weight", {size, 2}}});
  const EngineConfig adapted = seeing("smolvlm", "lora_modules=a=" + adapter.path().string());
  requests = {requests[0], requests[0]};
  requests[1].config.adapter = "a";
  Engine engine(adapted);
  const std::vector<Result> both = run_together(engine, requests);
  expect_answers(both, answers_alone(adapted, requests));
  EXPECT_EQ(both[0].answers, alone[0].answers);
  EXPECT_NE(both[1].answers, alone[0].answers);
  EXPECT_EQ(engine.stats().encoded_images, 1);
}

}  // namespace
}  // namespace plait::test
