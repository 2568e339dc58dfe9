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

// A process joins one job in its life, so engines find it here, as they find its CPUs.
const Team* team_in_lead = nullptr;

class Leadership {
 public:
  explicit Leadership(const Team& team) { team_in_lead = &team; }
  Leadership(const Leadership&) = delete;
  Leadership& operator=(const Leadership&) = delete;

  ~Leadership() {
    try {
      Message::of(Rpc::stop).send_to_others(std::exchange(team_in_lead, nullptr)->transport());
    } catch (const EngineFailure& loss) {
      log::debug("{}", loss.what());
    }
  }
};

}  // namespace

void run_as_rank(backend::Transport& transport, const EngineConfig& config,
                 const RankCommand& command) {
  std::optional<Team> team;
  try {
    team.emplace(transport, config);
  } catch (const Error&) {
    if (transport.rank() == 0) throw;
    return;  // One report is enough.
  }
  if (transport.rank() > 0) return follow(*team);
  for (int rank = 0; rank < transport.ranks(); ++rank) log::info("Joined {}.", team->name(rank));
  const Leadership leadership(*team);
  command(team->config());
}

LocalRank leader_local_rank(const EngineConfig& config) {
  if (config.tensor_parallel_shards == 1) return {};
  if (team_in_lead == nullptr) {
    fail(
        "tensor_parallel_shards is {}, but ranks are processes, which only the plait command "
        "starts. Run `plait serve` with --tensor-parallel-shards, and use its API.",
        config.tensor_parallel_shards);
  }
  return team_in_lead->local_rank();
}

Budget lead_ranks(const EngineConfig& config, const ModelSet& models, Device& device,
                  const std::optional<std::string>& baseline) {
  if (config.tensor_parallel_shards == 1) return host_budget(config);
  PLAIT_CHECK(team_in_lead != nullptr);
  Budget budget = team_in_lead->budget();
  take_lead(*team_in_lead, models, baseline, device);
  return budget;
}

Budget imagine_ranks(const EngineConfig& config, std::optional<Device>& device) {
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
