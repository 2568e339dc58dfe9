// Images in the engine: what is refused, what fails alone, and what the memory plan does.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <climits>

#include "base/units.h"
#include "engine/core.h"
#include "engine/image_rig.h"
#include "plait/runtime.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::test {
namespace {

using testing::HasSubstr;

// Gives "field: message", or nothing if the request is taken.
std::string refusal_of(Engine& engine, const Request& request) {
  try {
    engine::Core::of(engine).check(request);
  } catch (const RequestError& error) {
    return fmt::format("{}: {}", error.field(), error.what());
  }
  return "";
}

TEST(Image, IsProbedAndHashedAtOnce) {
  const Image image = noise_image(7, 3, 1);
  EXPECT_EQ(std::pair(image.width(), image.height()), std::pair(7, 3));
  EXPECT_EQ(image.hash(), noise_image(7, 3, 1).hash());
  EXPECT_NE(image.hash(), noise_image(7, 3, 2).hash());
  EXPECT_THAT(error_of([&] { Image(std::string(image.bytes().substr(0, 60)), "photo"); }),
              testing::StartsWith("photo: "));
}

// Qwen's template does likewise, when it drops the reasoning of earlier turns.
TEST(Images, DoNotMoveABreakpointThatComesBeforeThem) {
  EngineConfig config = seeing("qwen3_5");
  config.chat_template =
      "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}"
      "{% for part in m.content %}{{ part.text or '<|image_pad|>' }}{% endfor %}{% endif %}"
      "{% if loop.first %}{{ messages | length }}{% endif %}{% endfor %}";
  const Engine engine(config);
  Conversation chat{
      {{"user", "Look at what I send next."}, {"assistant", "Yes."}, {"user", "So?"}}};
  const std::vector<int> expected = engine.chat_request(chat).cache_breakpoints;
  EXPECT_THAT(expected, testing::ElementsAre(testing::Gt(0)));
  chat.messages.back().images = {{noise_image(70, 40, 1)}};
  EXPECT_EQ(engine.chat_request(chat).cache_breakpoints, expected);
}

TEST(Images, SpansThatAUserGivesAreChecked) {
  Engine engine(seeing("smolvlm", "max_images=2"));
  const Image image = noise_image(70, 40, 1);
  const Request good = question_about(engine, {image, image});
  const auto changed = [&](const auto& change) {
    Request request = good;
    change(request);
    return refusal_of(engine, request);
  };
  EXPECT_EQ(refusal_of(engine, good), "");
  EXPECT_THAT(changed([](Request& each) { each.images[0].start = -1; }), HasSubstr("must lie"));
  EXPECT_THAT(changed([](Request& each) { each.images[1].length = INT_MAX; }),
              HasSubstr("must lie"));
  EXPECT_THAT(changed([](Request& each) { each.images[1] = each.images[0]; }),
              HasSubstr("must lie"));
  EXPECT_THAT(changed([](Request& each) { --each.images[1].length; }),
              testing::StartsWith("images: images[1] has "));
  EXPECT_THAT(changed([](Request& each) {
                const auto second = each.prompt.begin() + each.images[1].start + 1;
                each.prompt.insert(second, 5);
                ++each.images[1].length;
              }),
              HasSubstr("within a run"));
  EXPECT_THAT(changed([](Request& each) { each.images.push_back(each.images[1]); }),
              HasSubstr("--max-images"));
  EXPECT_THAT(
      error_of([&] { engine.chat_prompt({.messages = {{.role = "user", .images = {{image}}}}}); }),
      HasSubstr("chat_request()"));

  Engine blind(seeing("smolvlm", "text_only=true"));
  EXPECT_THAT(refusal_of(blind, good), testing::ContainsRegex("^noise1: .*--text-only"));
  EXPECT_EQ(blind.memory_plan().find(ModelRole::tower), nullptr);
}

TEST(Images, ABadOneFailsOnlyTheRequestsThatHaveIt) {
  Engine engine(seeing("smolvlm"));
  const Image bad = noise_image(70, 40, 5, /*is_damaged=*/true);
  const Image good = noise_image(70, 40, 1);
  std::vector<Request> requests = {
      question_about(engine, {good, bad}),
      question_about(engine, {Image(std::string(bad.bytes()), "mine")}),
      question_about(engine, {good})};
  std::map<RequestId, RequestOutput> last;
  for (RequestId id = 0; id < requests.size(); ++id) {
    requests[id].id = id;
    engine.add_request(requests[id]);
  }
  while (engine.has_work()) {
    for (RequestOutput& output : engine.step()) last[output.id] = std::move(output);
  }
  EXPECT_EQ(last[0].error_field, "noise5");
  EXPECT_THAT(last[1].error, testing::StartsWith("mine: "));
  EXPECT_TRUE(last[0].finished && last[1].finished && last[2].finished);
  EXPECT_EQ(last[2].error, "");
  EXPECT_EQ(engine.stats().kv_pages_in_use, 0);
}

TEST(Images, ACancelledRequestsImageIsAbandoned) {
  Engine engine(seeing("smolvlm"));
  const Request request = question_about(engine, {noise_image(70, 40, 1)});
  const Result expected = answers_alone(seeing("smolvlm"), {request})[0];
  engine.add_request(request);
  engine.step();  // It admits the request, which then claims its image.
  engine.abort_request(request.id);
  Results results;
  drain(engine, results);
  EXPECT_EQ(engine.stats().encoded_images, 0);
  EXPECT_EQ(run(engine, request).answers, expected.answers);
}

TEST(Images, AFailedStepLosesNoImage) {
  int faults = 2;
  Engine engine = engine_with(seeing("gemma3"), [&](TokenId, int position, std::span<float>) {
    if (position % 7 == 0 && faults-- > 0) throw std::bad_alloc();
  });
  const std::vector<Request> requests = image_requests(engine);
  expect_answers(run_together(engine, requests), answers_alone(seeing("gemma3"), requests));
  EXPECT_LT(faults, 0);
}

TEST(Images, SeveralModelsEachReadThemInTheirOwnWay) {
  RuntimeConfig config{.options = seeing("smolvlm")};
  for (const char* name : {"smolvlm", "gemma3"})
    config.models.push_back({seeing(name).model, name});
  Runtime runtime(config);
  for (const char* name : {"smolvlm", "gemma3"}) {
    const std::shared_ptr<Engine> engine = runtime.acquire(name);
    const Request request = question_about(*engine, {noise_image(70, 40, 1)});
    EXPECT_EQ(run(*engine, request).answers, answers_alone(seeing(name), {request})[0].answers);
  }
}

TEST(ImagePlan, ShowsTheTowerAndBoundsAnImage) {
  const MemoryPlan usual = plan_memory(seeing("smolvlm"));
  ASSERT_NE(usual.find(ModelRole::tower), nullptr);
  EXPECT_GT(usual.weights_bytes, plan_memory(seeing("smolvlm", "text_only=true")).weights_bytes);
  EXPECT_THAT(describe(usual), HasSubstr("vision tower at q8"));

  Engine small(seeing("smolvlm", fmt::format("max_image_tokens={}", usual.max_image_tokens / 2)));
  EXPECT_LE(small.memory_plan().max_image_tokens, usual.max_image_tokens / 2);
  EXPECT_EQ(run(small, question_about(small, {noise_image(120, 120, 1)})).error, "");
  EXPECT_THAT(error_of([] { plan_memory(seeing("gemma3", "max_image_tokens=1")); }),
              HasSubstr("must be at least"));
}

TEST(ImagePlan, AModelThatFitsOnlyWithoutItsTowerStillLoads) {
  const MemoryPlan text = plan_memory(seeing("smolvlm", "text_only=true"));
  const std::string limit = fmt::format("memory_limit={};", text.total_bytes + kMiB);
  Engine engine(seeing("smolvlm", limit));
  EXPECT_EQ(engine.memory_plan().kv_cache_tokens,
            plan_memory(seeing("smolvlm", limit + "text_only=true")).kv_cache_tokens);
  EXPECT_THAT(error_of([&] { question_about(engine, {noise_image(9, 9, 1)}); }),
              HasSubstr("does not fit"));
  EXPECT_EQ(run(engine, question_about(engine, {})).error, "");
  EXPECT_THAT(error_of([&] { Engine(seeing("smolvlm", limit + "max_images=4")); }),
              testing::AllOf(HasSubstr("vision tower"), HasSubstr("--text-only")));
}

}  // namespace
}  // namespace plait::test
