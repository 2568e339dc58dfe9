// Plays a runtime's world to the residency: loads, requests, cancellations and failures, in a
// seeded order. The world keeps its own account of memory, and of who holds what.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <utility>

#include "engine/runtime/residency.h"

namespace plait::engine {
namespace {

class World {
 public:
  explicit World(unsigned seed) : random_(seed), models_(2 + below(5)), residency_(kCapacity) {
    for (int id = 0; id < std::ssize(models_); ++id) define(id);
  }

  // Requests never let up, and half of them go to one model, so an unfair policy would starve some.
  void run() {
    for (; now_ < 300 && !testing::Test::HasFailure(); ++now_) {
      for (int count = below(3); count > 0; --count) arrive();
      tick();
    }
    for (; !requests_.empty() && !testing::Test::HasFailure(); ++now_) tick();
    for (int id = 0; id < std::ssize(models_); ++id) residency_.expire(id);
    for (const int end = now_ + 3 * kLongestWork; now_ < end; ++now_) tick();
    for (const Model& model : models_) EXPECT_EQ(model.phase, Phase::absent);
    EXPECT_EQ(residency_.next_expiry(), kForever);
  }

 private:
  static constexpr int kLongestWork = 6;  // No load, unload or request takes more ticks.
  static inline const PlaceBytes kCapacity = {100, 50};

  enum class Phase { absent, loading, present, unloading };
  struct Model {
    PlaceBytes bytes;
    Phase phase = Phase::absent;
    int done_at = 0;
    bool is_broken = false;
  };
  struct Visit {
    int model = 0;
    int arrival = 0;
    int ends_at = -1;  // It is set by the grant.
  };

  int below(int limit) { return static_cast<int>(random_() % limit); }
  int later() { return now_ + 1 + below(kLongestWork); }

  void define(int id) {
    models_[id].bytes = {1 + below(below(2) == 0 ? 100 : 40), below(3) == 0 ? below(51) : 0};
    residency_.define(id, models_[id].bytes, below(2) == 0 ? kForever : below(20));
  }

  void arrive() {
    const int id = below(2) == 0 ? 0 : below(static_cast<int>(models_.size()));
    requests_[++tickets_] = {id, now_};
    residency_.request(tickets_, id,
                       below(8) == 0 ? std::optional<double>(below(3)) : std::nullopt);
    decide();
  }

  void tick() {
    for (int id = 0; id < std::ssize(models_); ++id) advance(id);
    // Each other model may come first, and then waits for a load, a drain and an unload at most.
    const int longest_wait = (static_cast<int>(models_.size()) + 1) * 4 * kLongestWork;
    for (auto next = requests_.begin(); next != requests_.end();) {
      const auto [ticket, visit] = *next++;
      EXPECT_TRUE(visit.ends_at >= 0 || now_ - visit.arrival <= longest_wait) << "It starves.";
      if (visit.ends_at != now_ && below(150) != 0) continue;
      if (visit.ends_at >= 0 && below(40) == 0) {
        models_[visit.model].is_broken = true;
        residency_.retire(visit.model);
      }
      requests_.erase(ticket);
      residency_.release(ticket, visit.model, now_);
      decide();
    }
    if (residency_.next_expiry() <= now_) decide();
    EXPECT_GT(residency_.next_expiry(), now_) << "The timer would spin.";
  }

  void advance(int id) {
    Model& model = models_[id];
    if (model.phase == Phase::unloading && model.done_at <= now_) {
      model.phase = Phase::absent;
      residency_.on_unloaded(id);
    } else if (model.phase == Phase::loading && model.done_at <= now_ && below(8) == 0) {
      model.phase = Phase::absent;
      for (const auto ticket : residency_.on_load_failed(id)) {
        EXPECT_EQ(requests_.at(ticket).model, id) << "Another model's request failed.";
        requests_.erase(ticket);
      }
      define(id);
    } else if (model.phase == Phase::loading && model.done_at <= now_) {
      model = {model.bytes, Phase::present};
      residency_.on_loaded(id, now_);
    } else if (below(60) == 0) {
      residency_.expire(id);
    } else {
      return;
    }
    decide();
  }

  void decide() {
    const Residency::Actions actions = residency_.decide(now_);
    for (const auto ticket : actions.grants) {
      Visit& visit = requests_.at(ticket);
      EXPECT_TRUE(models_[visit.model].phase == Phase::present && !models_[visit.model].is_broken);
      EXPECT_EQ(std::exchange(visit.ends_at, later()), -1);
    }
    for (const int id : actions.unloads) {
      const Phase was = std::exchange(models_[id].phase, Phase::unloading);
      EXPECT_TRUE(was == Phase::present || was == Phase::loading);
      models_[id].done_at = later();
      for (const auto& [ticket, visit] : requests_) {
        EXPECT_FALSE(visit.model == id && (visit.ends_at >= 0 || was == Phase::loading))
            << "Cut off.";
      }
    }
    for (const int id : actions.loads) {
      EXPECT_EQ(std::exchange(models_[id].phase, Phase::loading), Phase::absent);
      models_[id].done_at = later();
    }
    PlaceBytes used = {0, 0};
    for (const Model& model : models_) {
      if (model.phase != Phase::absent) add_bytes(used, model.bytes);
    }
    EXPECT_TRUE(used[0] <= kCapacity[0] && used[1] <= kCapacity[1]);
  }

  std::mt19937 random_;
  std::vector<Model> models_;
  Residency residency_;
  std::map<Residency::Ticket, Visit> requests_;
  Residency::Ticket tickets_ = 0;
  int now_ = 0;
};

TEST(ResidencySimulation, NothingHangsStarvesLeaksOrPassesTheLimit) {
  const char* asked = std::getenv("PLAIT_RESIDENCY_SEEDS");
  const unsigned long seeds = asked != nullptr ? std::strtoul(asked, nullptr, 10) : 60;
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World(seed).run();
  }
}

}  // namespace
}  // namespace plait::engine
