#include "engine/ranks/ranks.h"

#include <algorithm>

#include "backend/ranks/shard_backend.h"
#include "base/log.h"
#include "base/machine.h"
#include "engine/ranks/follower.h"
#include "engine/ranks/leader.h"
#include "engine/ranks/rpc.h"

namespace plait::engine {
namespace {

// A process joins at most one job, so its engines find the group in this global.
const ProcessGroup* led_group = nullptr;

class Leadership {
 public:
  explicit Leadership(const ProcessGroup& group) { led_group = &group; }
  Leadership(const Leadership&) = delete;
  Leadership& operator=(const Leadership&) = delete;

  ~Leadership() {
    try {
      Message::of(Rpc::stop).send_to_others(std::exchange(led_group, nullptr)->transport());
    } catch (const EngineFailure& loss) {
      log::debug("{}", loss.what());
    }
  }
};

}  // namespace

void run_as_rank(backend::Transport& transport, const EngineConfig& config,
                 const RankCommand& command) {
  std::optional<ProcessGroup> group;
  try {
    group.emplace(transport, config);
  } catch (const Error&) {
    if (transport.rank() == 0) throw;
    return;  // One report is enough.
  }
  if (transport.rank() > 0) return follow(*group);
  for (int rank = 0; rank < transport.ranks(); ++rank) log::info("Joined {}.", group->name(rank));
  const Leadership leadership(*group);
  command(group->config());
}

LocalRank leader_local_rank(const EngineConfig& config) {
  if (config.tensor_parallel_shards == 1) return {};
  if (led_group == nullptr) {
    fail(
        "tensor_parallel_shards is {}, but ranks are processes, which only the plait command "
        "starts. Run `plait serve` with --tensor-parallel-shards, and use its API.",
        config.tensor_parallel_shards);
  }
  return led_group->local_rank();
}

Budget lead_ranks(const EngineConfig& config, const ModelSet& models, Device& device,
                  const std::optional<std::string>& baseline) {
  if (config.tensor_parallel_shards == 1) return host_budget(config);
  PLAIT_CHECK(led_group != nullptr);
  Budget budget = led_group->budget();
  take_lead(*led_group, models, baseline, device);
  return budget;
}

Budget plan_ranks(const EngineConfig& config, std::optional<Device>& device) {
  const int ranks = config.tensor_parallel_shards;
  Budget budget = config.memory_limit ? Budget{*config.memory_limit, "--memory-limit"}
                                      : budget_among(ranks, config);
  EngineConfig each = config;
  if (!each.threads) each.threads = std::max(1, usable_threads(allowed_cpus()) / ranks);
  std::vector<Place> places =
      device.emplace(each, BackendFactory(), LocalRank{0, ranks}).places(budget);
  std::vector<Place> others;
  for (int rank = 1; rank < ranks; ++rank) {
    if (places.back().is_gpu()) {
      places = Device(each, BackendFactory(), {rank, ranks}).places(budget);
    }
    for (Place place : places) {
      place.rank = rank;
      others.push_back(std::move(place));
    }
  }
  const auto wrap = [&](std::unique_ptr<backend::Backend> own) {
    return std::make_unique<backend::ShardBackend>(std::move(own), ranks);
  };
  if (ranks > 1) device->lead(wrap, std::move(others), kTransportBytes);
  return budget;
}

}  // namespace plait::engine
