// Where an engine meets the ranks that --tensor-parallel-shards asks for. With one, nothing
// changes.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "backend/ranks/transport.h"
#include "engine/device/device.h"
#include "engine/load/model_set.h"

namespace plait::engine {

// Gets the config again, with this rank's share of the threads.
using RankCommand = std::function<void(const EngineConfig&)>;

// Rank 0 runs `command`, and the others serve the engines that it makes, one at a time.
void run_as_rank(backend::Transport& transport, const EngineConfig& config,
                 const RankCommand& command);

// For an engine's device. Throws if `config` asks for ranks, and this is no command of theirs.
LocalRank leader_local_rank(const EngineConfig& config);

// Puts the other ranks behind `device`, and gives the budget of this one's main memory. See
// take_lead() for the rest.
Budget lead_ranks(const EngineConfig& config, const ModelSet& models, Device& device,
                  const std::optional<std::string>& baseline = {});

// For a plan, which starts no ranks: `device` stands for all of them, as they would be here.
// --memory-limit may exceed this machine.
Budget imagine_ranks(const EngineConfig& config, std::optional<Device>& device);

}  // namespace plait::engine
