// What the scheduler asks of a vision tower, and when. The simulation checks the outputs.
#include <gtest/gtest.h>

#include "scheduler/rig.h"
#include "scheduler/stand_in_tower.h"

namespace plait::scheduler {
namespace {

using test::StandInTower;

// Some text, an image with one run of 40 tokens, and a question of 20.
RequestSpec question_about(int image, TokenId question, int text = 20, bool is_two_way = false) {
  RequestSpec request{.prompt = counting(text, 100), .max_tokens = 1};
  StandInTower{.max_run = 40, .is_two_way = is_two_way}.add_image(request, 0);
  request.images[0].hash.back() = static_cast<std::uint8_t>(image);
  request.prompt.resize(request.prompt.size() + 20, question);
  return request;
}

struct ImageRig : Rig {
  using Rig::Rig;

  void finish(const ImageJob& job) {
    const ImageClaim image = job.rows.lock();
    encoded.push_back(image->hash.back());
    scheduler.finish_image(image, 0, StandInTower::rows_of(image->hash, 0, image->rows));
  }

  void drain_with_tower() {
    while (!scheduler.idle()) {
      if (const auto job = scheduler.start_image()) finish(*job);
      step();
    }
  }

  int ask(RequestSpec request) {
    const RequestId id = scheduler.add(std::move(request));
    drain_with_tower();
    return cached.at(id);
  }

  std::vector<int> encoded;
};

TEST(Images, TextBeforeAnImageIsSharedAndNoPageWithAnyOfItIs) {
  ImageRig rig({.image_rows = {40, 0}});
  rig.ask(question_about(1, 7, 47));
  EXPECT_EQ(rig.ask(question_about(2, 7, 47)), 32);  // The third block has one of its tokens.
  RequestSpec plain = question_about(1, 7, 47);
  plain.images.clear();
  EXPECT_EQ(rig.ask(plain), 32);
  EXPECT_EQ(rig.ask(question_about(1, 7, 47)), 96);
  EXPECT_EQ(rig.encoded, (std::vector{1, 2}));
}

TEST(Images, AnotherQuestionNeedsOnlyTheTailWhichOutlastsTheImage) {
  ImageRig rig({.image_rows = {40, 64}});
  for (const int image : {1, 2, 3}) rig.ask(question_about(image, 7));
  EXPECT_EQ(rig.ask(question_about(1, 8)), 48);
  EXPECT_EQ(rig.encoded, (std::vector{1, 2, 3}));
  RequestSpec salted = question_about(3, 7);
  salted.cache_salt = "another user";
  EXPECT_EQ(rig.ask(salted), 0);
  EXPECT_EQ(rig.encoded, (std::vector{1, 2, 3, 3}));
}

TEST(Images, ARecurrentModelKeepsASnapshotWhereTheLastImageEnds) {
  ImageRig rig({.states = 40, .image_rows = {40, 0}});
  rig.ask(question_about(1, 7));
  EXPECT_EQ(rig.ask(question_about(1, 8)), 48);
}

TEST(Images, NeitherAStepNorAHitEndsInATwoWayRun) {
  ImageRig rig({.step_tokens = 8, .image_rows = {40, 0}, .min_step = 40});
  const RequestId other = rig.already_decoding();
  const RequestId asked = rig.scheduler.add(question_about(1, 7, 7, true));
  EXPECT_EQ(rig.step(), (Plan{{other, 1}, {asked, 7}}));
  rig.finish(*rig.scheduler.start_image());
  EXPECT_EQ(rig.step(), (Plan{{other, 1}, {asked, 40}}));
  rig.scheduler.cancel(other);
  rig.drain();
  EXPECT_EQ(rig.ask(question_about(1, 8, 7, true)), 0);
  EXPECT_EQ(rig.ask(question_about(1, 7, 7, true)), 64);
  EXPECT_EQ(rig.encoded, std::vector{1});
}

TEST(Images, OthersRunWhileOneWaitsAndEqualImagesAreEncodedOnce) {
  ImageRig rig({.image_rows = {80, 0}});
  const RequestId first = rig.scheduler.add(question_about(1, 7, 0));
  const RequestId second = rig.scheduler.add(question_about(1, 7, 3));
  rig.step();
  const auto job = rig.scheduler.start_image();
  EXPECT_FALSE(rig.scheduler.start_image());
  EXPECT_EQ(rig.step_until_answered(rig.submit(100, 5), 5), 5);
  rig.scheduler.cancel(first);
  EXPECT_FALSE(job->rows.expired());
  rig.scheduler.cancel(second);
  EXPECT_TRUE(job->rows.expired());
}

TEST(Images, ClientsTakeTurnsAtTheTower) {
  ImageRig rig({.image_rows = {40, 0}});
  for (const int image : {1, 2, 3, 4, 5}) {
    RequestSpec request = question_about(image, 7);
    request.client = image > 3;
    rig.scheduler.add(request);
  }
  rig.drain_with_tower();
  EXPECT_EQ(rig.encoded, (std::vector{1, 4, 2, 5, 3}));
}

TEST(Images, TheTowerAndPrefillShareOneStepsTime) {
  ImageRig rig({.image_rows = {40, 0}});
  rig.clock = [](const backend::Batch& batch) {
    return 0.01 + 0.01 * static_cast<double>(batch.tokens.size());
  };
  rig.already_decoding(2000);
  rig.submit(5000);
  for (int step = 0; step < 20; ++step) {
    const double seconds = rig.scheduler.seconds_for_images();
    rig.scheduler.note_image_seconds(seconds);
    rig.step();
    EXPECT_GT(std::min(seconds, rig.last_seconds), 0.05);
    EXPECT_LT(seconds + rig.last_seconds, step == 0 ? 0.4 : 0.33);
  }
}

}  // namespace
}  // namespace plait::scheduler
