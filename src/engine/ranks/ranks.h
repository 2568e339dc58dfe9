// Connects an engine to the tensor-parallel ranks that --tensor-parallel-shards asks for. With one
// rank, these functions change nothing.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "backend/ranks/transport.h"
#include "engine/device/device.h"
#include "engine/load/model_set.h"

namespace plait::engine {

// The command gets the config with this rank's number of threads.
using RankCommand = std::function<void(const EngineConfig&)>;

// Rank 0 runs `command`, and the others serve the engines that it makes, one at a time.
void run_as_rank(backend::Transport& transport, const EngineConfig& config,
                 const RankCommand& command);

// Returns this rank's place on its machine, for choosing a device. Throws if `config` asks for
// ranks outside of a RankCommand.
LocalRank leader_local_rank(const EngineConfig& config);

// Puts the other ranks behind `device`, and returns the budget of this rank's main memory. See
// take_lead() for the rest.
Budget lead_ranks(const EngineConfig& config, const ModelSet& models, Device& device,
                  const std::optional<std::string>& baseline = {});

// This serves `plait plan`, which starts no ranks. `device` stands for all of them, as they would
// be on this machine. --memory-limit may exceed this machine.
Budget plan_ranks(const EngineConfig& config, std::optional<Device>& device);

}  // namespace plait::engine
