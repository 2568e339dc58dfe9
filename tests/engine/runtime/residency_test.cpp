#include "engine/runtime/residency.h"

#include <gmock/gmock.h>

#include "engine/runtime/division.h"
#include "engine/runtime/keep_alive.h"

namespace plait::engine {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Model i takes sizes[i]. Those that fit are loaded, in order, and so were used in that order.
Residency with_models(std::int64_t capacity, const std::vector<std::int64_t>& sizes,
                      double keep_alive = kForever) {
  Residency residency({capacity});
  for (int id = 0; id < std::ssize(sizes); ++id) {
    residency.define(id, {sizes[id]}, keep_alive);
    if (residency.try_start_load(id)) residency.on_loaded(id, 0);
  }
  residency.decide(0);
  return residency;
}

TEST(Residency, TheLeastRecentlyUsedGivesWayAndTheLoadWaitsForItsMemory) {
  Residency residency = with_models(10, {5, 5, 5});
  residency.request(1, 0);
  EXPECT_THAT(residency.decide(0).grants, ElementsAre(1));
  residency.release(1, 0, 0);

  residency.request(2, 2);
  const Residency::Actions actions = residency.decide(0);
  EXPECT_THAT(actions.unloads, ElementsAre(1));
  EXPECT_THAT(actions.loads, IsEmpty());
  residency.on_unloaded(1);
  EXPECT_THAT(residency.decide(0).loads, ElementsAre(2));
}

TEST(Residency, ASmallModelStaysIfALargeOneMustGoAnyway) {
  Residency residency = with_models(10, {1, 8, 8});
  residency.request(1, 2);
  EXPECT_THAT(residency.decide(0).unloads, ElementsAre(1));
}

TEST(Residency, ABusyModelTakesNoLaterRequestButOthersRunAndLoadBesideIt) {
  Residency residency = with_models(10, {7, 7, 2, 1});
  residency.expire(3);
  EXPECT_THAT(residency.decide(0).unloads, ElementsAre(3));
  residency.on_unloaded(3);
  residency.request(1, 0);
  residency.decide(0);
  for (const auto& [ticket, id] : {std::pair(2, 1), {3, 0}, {4, 2}, {5, 3}}) {
    residency.request(ticket, id);
  }
  const Residency::Actions actions = residency.decide(0);
  EXPECT_THAT(actions.grants, ElementsAre(4));
  EXPECT_THAT(actions.loads, ElementsAre(3));
  EXPECT_THAT(actions.unloads, IsEmpty());

  residency.release(1, 0, 0);
  EXPECT_THAT(residency.decide(0).unloads, ElementsAre(0));
}

TEST(Residency, KeepAliveCountsFromTheLastRelease) {
  Residency residency = with_models(10, {5}, 300);
  residency.request(1, 0, 60);
  residency.decide(0);
  EXPECT_EQ(residency.next_expiry(), kForever);
  residency.release(1, 0, 1000);
  EXPECT_EQ(residency.next_expiry(), 1060);
  EXPECT_THAT(residency.decide(1059).unloads, IsEmpty());
  EXPECT_THAT(residency.decide(1060).unloads, ElementsAre(0));
}

// A token of its cache takes a byte.
CacheRange range_of(std::int64_t weights, int min_tokens, int context_tokens, int max_tokens) {
  return {min_tokens, context_tokens, max_tokens,
          [weights](int tokens) { return PlaceBytes{weights + tokens}; }};
}

TEST(Division, GivesUpSurplusThenContextThenTakesTurns) {
  const std::vector<CacheRange> models = {range_of(1000, 160, 160, 1600),
                                          range_of(2000, 800, 3200, 3200)};
  EXPECT_THAT(divide_caches(models, {7800}), ElementsAre(1600, 3200));
  EXPECT_THAT(divide_caches(models, {7680}), ElementsAre(512, 3200));  // An eighth stays free.
  EXPECT_THAT(divide_caches(models, {6360}), ElementsAre(160, 3200));
  EXPECT_THAT(divide_caches(models, {6000}), ElementsAre(160, 2080));
  EXPECT_THAT(divide_caches(models, {3960}), ElementsAre(160, 800));
  EXPECT_THAT(divide_caches(models, {3959}), ElementsAre(1600, 3200));
}

TEST(Division, AModelOnDemandLeavesRoomForAnotherOnlyIfItCan) {
  const CacheRange model = range_of(2000, 800, 3200, 3200);
  EXPECT_EQ(cache_on_demand(model, {10400}), 3200);
  EXPECT_EQ(cache_on_demand(model, {5600}), 800);
  EXPECT_EQ(cache_on_demand(model, {5599}), 3200);
}

TEST(KeepAlive, ReadsGosDurationsAndBareSeconds) {
  for (const auto& [text, seconds] : std::map<std::string, double>{
           {"5m", 300}, {"1h30m", 5400}, {"1.5s", 1.5}, {"-1m", -60}, {"0", 0}, {" 45 ", 45}}) {
    EXPECT_EQ(parse_duration(text), seconds) << text;
  }
  for (const char* text : {"", "-", "m", "5 m", "5min", "1h30", "1.2.3s", "1e3", "--1", "inf"}) {
    EXPECT_EQ(parse_duration(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace plait::engine
