// How embedding inputs share steps. Their vectors are checked in tests/e2e.
#include <gmock/gmock.h>

#include "engine/rig.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Engine embedding_engine(const std::string& model, const std::string& overrides) {
  return Engine(config_for("../embeddings/" + model, overrides));
}

void add(Engine& engine, RequestId id, int tokens) {
  engine.add_embedding_request({id, std::vector<TokenId>(tokens, static_cast<TokenId>(5 + id))});
}

std::vector<RequestId> step(Engine& engine) {
  std::vector<RequestId> finished;
  for (const RequestOutput& output : engine.step()) {
    if (output.finished) finished.push_back(output.id);
  }
  return finished;
}

TEST(Embedding, AStepTakesWholeInputsInOrderWhileTheyFit) {
  Engine engine = embedding_engine("bert", "prefill_chunk_size=64;max_num_sequence=3");
  RequestId id = 0;
  for (const int tokens : {30, 30, 5, 1, 1, 1, 64}) add(engine, id++, tokens);

  EXPECT_THAT(step(engine), ElementsAre(0, 1));
  EXPECT_THAT(step(engine), ElementsAre(2, 3, 4));
  EXPECT_THAT(step(engine), ElementsAre(5));
  EXPECT_THAT(step(engine), ElementsAre(6));
  EXPECT_FALSE(engine.has_work());
  EXPECT_EQ(engine.stats().prompt_tokens, 132);
}

TEST(Embedding, ClientsTakeTurnsSoThatNeitherAListNorAStreamHoldsBackTheOther) {
  Engine engine = embedding_engine("bert", "max_num_sequence=2");
  for (RequestId id = 0; id < 50; ++id)
    engine.add_embedding_request({.id = id, .input = {5}, .client = 1});
  EXPECT_THAT(step(engine), ElementsAre(0, 1));
  add(engine, 60, 1);
  EXPECT_THAT(step(engine), ElementsAre(2, 3));
  add(engine, 61, 1);
  EXPECT_THAT(step(engine), ElementsAre(60, 4));
  add(engine, 62, 1);
  EXPECT_THAT(step(engine), ElementsAre(61, 5));
}

TEST(Embedding, AnInputAbortedHalfwayLeavesNoTraceInTheNext) {
  Engine engine = embedding_engine("qwen3", "prefill_chunk_size=32");
  add(engine, 1, 20);
  const std::vector<float> alone = engine.step().at(0).embedding;
  add(engine, 0, 100);
  add(engine, 1, 20);
  EXPECT_THAT(step(engine), IsEmpty());
  EXPECT_EQ(engine.stats().kv_pages_in_use, 2);

  engine.abort_request(0);
  EXPECT_EQ(engine.step().at(0).embedding, alone);
  EXPECT_FALSE(engine.has_work());
  EXPECT_EQ(engine.stats().kv_pages_in_use, 0);
}

TEST(Embedding, TakesTurnsWithAnAnswer) {
  EngineConfig config = config_for("llama", "speculative_mode=disable");
  config.embedding_model = fixture("embeddings/bert").string();
  Engine engine(config);
  for (const RequestId id : {0, 1, 2}) add(engine, id, 300);
  engine.add_request({.id = 3, .prompt = {7}, .config = {.max_tokens = 1}});
  EXPECT_THAT(error_of([&] { add(engine, 3, 1); }), testing::HasSubstr("still in use"));

  for (const RequestId id : {0, 3, 1, 2}) EXPECT_THAT(step(engine), ElementsAre(id));
}

}  // namespace
}  // namespace plait::test
