#include "engine/ranks/process_group.h"

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "base/process.h"
#include "engine/ranks/same_files.h"

namespace plait::engine {

Budget budget_among(int ranks, const EngineConfig& config) {
  if (config.memory_limit && !free_memory()) return host_budget(config);
  Budget each = host_budget({});
  each.bytes /= ranks;
  if (ranks > 1) each.source += fmt::format(", divided among {} ranks", ranks);
  const bool is_limited = config.memory_limit && *config.memory_limit <= each.bytes;
  return is_limited ? Budget{*config.memory_limit, "--memory-limit"} : each;
}

// Until the builds are known to be the same, only messages whose layout never changes may be sent.
ProcessGroup::ProcessGroup(backend::Transport& transport, EngineConfig config)
    : transport_(transport), config_(std::move(config)) {
  const std::string own =
      fmt::format("rank {} (process {} on {})", transport.rank(), own_process_id(), host_name());
  for (Message& message : Message::of(own).all_gather(transport)) {
    names_.push_back(message.next<std::string>());
  }
  check_same_build(*this);
  find_local_rank();
}

void ProcessGroup::find_local_rank() {
  const std::string machine = host_name() + boot_id();
  const std::vector<int> cpus = allowed_cpus();
  const std::string gpus = cuda_visible_devices().value_or("");
  std::vector<Message> all = Message::of(machine, gpus, cpus).all_gather(transport_);
  // A launcher may have given each rank GPUs or CPUs of its own.
  LocalRank among_cpus = {0, 0};
  for (int rank = 0; rank < transport_.ranks(); ++rank) {
    const auto count_in = [&](LocalRank& local_rank) {
      if (rank == transport_.rank()) local_rank.index = local_rank.count;
      ++local_rank.count;
    };
    if (all[rank].next<std::string>() != machine) continue;
    ++ranks_here_;
    if (all[rank].next<std::string>() == gpus) count_in(local_rank_);
    if (all[rank].next<std::vector<int>>() == cpus) count_in(among_cpus);
  }

  const std::vector<int> own = numa_partition(cpus, among_cpus.index, among_cpus.count);
  if (own != cpus) confine_to_cpus(own);
  if (config_.threads) return;
  config_.threads = std::clamp(usable_threads(cpus) / among_cpus.count, 1, usable_threads(own));
}

void ProcessGroup::collectively(const std::function<void()>& work) const {
  std::exception_ptr own;
  std::string reason;
  try {
    work();
  } catch (const std::exception& error) {
    own = std::current_exception();
    reason = error.what();
  }
  std::vector<Message> all = Message::of(own != nullptr, reason).all_gather(transport_);
  if (own) std::rethrow_exception(own);
  for (int rank = 0; rank < transport_.ranks(); ++rank) {
    if (!all[rank].next<bool>()) continue;
    fail<EngineFailure>("On {}: {}", name(rank), all[rank].next<std::string>());
  }
}

int ProcessGroup::first_to_differ(std::uint64_t digest) const {
  std::vector<Message> all = Message::of(digest).all_gather(transport_);
  const auto first = all[0].next<std::uint64_t>();
  for (int rank = 1; rank < transport_.ranks(); ++rank) {
    if (all[rank].next<std::uint64_t>() != first) return rank;
  }
  return 0;
}

}  // namespace plait::engine
