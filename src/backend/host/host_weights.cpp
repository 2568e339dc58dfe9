#include "backend/host/host_weights.h"

#include <algorithm>
#include <mutex>

#include "backend/host/partition.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/platform.h"
#include "base/units.h"

namespace plait::backend {
namespace {

constexpr int kCacheLineBytes = 64;
constexpr std::int64_t kBytesPerJob = 2 * kMiB;

std::int64_t aligned_bytes(const program::Weight& weight) {
  return round_up(weight.bytes(), kCacheLineBytes);
}

// Gives each weight's place, or null if it is mapped.
std::vector<std::byte*> allocate_copies(std::span<const program::Weight> weights,
                                        std::span<const program::MappedWeight> mapped,
                                        std::list<Arena>& arenas) {
  // Small arenas fill the holes in a heap, such as the one that reading a tokenizer leaves.
  constexpr std::int64_t kFullArenaBytes = kHasVirtualMemory ? INT64_MAX : 16 * kMiB;
  std::vector<std::byte*> starts;
  while (starts.size() < weights.size()) {
    std::int64_t bytes = 0;
    size_t end = starts.size();
    for (; end < weights.size() && bytes < kFullArenaBytes; ++end) {
      if (!mapped[end].bytes) bytes += aligned_bytes(weights[end]);
    }
    std::byte* start = arenas.emplace_back(bytes, "the weights").data();
    for (size_t index = starts.size(); index < end; ++index) {
      starts.push_back(mapped[index].bytes ? nullptr : start);
      if (starts.back()) start += aligned_bytes(weights[index]);
    }
  }
  return starts;
}

// A page lands on the NUMA node of the thread that touches it first, so each thread touches the
// panels that it will multiply. Weights that are not copied have no start.
void place_on_nodes(const program::Program& program, std::span<std::byte* const> starts,
                    ThreadPool& pool) {
  constexpr std::int64_t kPageBytes = 4 * kKiB;
  const std::vector<PanelOrder> orders = panel_orders(program);
  WorkShares(pool.threads()).for_each(pool, pool.threads(), [&](int share) {
    for (size_t index = 0; index < starts.size(); ++index) {
      const program::Weight& weight = program.weights[index];
      const auto offset_of = [&](int thread) {
        return std::clamp(orders[index].first_of(thread, pool.threads()), 0, weight.panels()) *
               weight.panel_bytes();
      };
      const std::int64_t end = starts[index] != nullptr ? offset_of(share + 1) : 0;
      for (std::int64_t at = offset_of(share); at < end; at += kPageBytes) starts[index][at] = {};
    }
  });
}

}  // namespace

std::int64_t HostWeights::bytes(const program::Program& program) {
  std::int64_t total = 0;
  for (const program::Weight& weight : program.weights) {
    if (!weight.is_borrowed) total += aligned_bytes(weight);
  }
  return total;
}

HostWeights::HostWeights(const program::Program& program, const program::WeightSource& source,
                         ThreadPool& pool, const Backend::LoadOptions& options)
    : lender_(std::dynamic_pointer_cast<const HostWeights>(options.lender)) {
  const Backend::Progress& progress = options.progress;
  if (lender_) mappings_ = lender_->mappings_;
  const std::vector<program::Weight>& weights = program.weights;
  std::int64_t total_bytes = 0;
  for (const program::Weight& weight : weights) total_bytes += weight.bytes();
  std::mutex reporting;
  std::int64_t loaded_bytes = 0;
  const auto report = [&](std::int64_t more_bytes) {
    const std::lock_guard lock(reporting);
    loaded_bytes += more_bytes;
    if (progress) progress(loaded_bytes, total_bytes);
  };

  std::vector<program::MappedWeight> mapped(weights.size());
  pool.for_each(static_cast<int>(weights.size()), [&](int index, int /*thread*/) {
    const program::Weight& weight = weights[index];
    PLAIT_CHECK(lender_ || !weight.is_borrowed);
    mapped[index] =
        weight.is_borrowed ? program::MappedWeight{lender_->lend(weight)} : source.in_place(weight);
    if (mapped[index].bytes) report(weights[index].bytes());
  });
  for (const program::MappedWeight& weight : mapped) {
    if (weight.mapping) mappings_.insert(weight.mapping);
  }

  struct LoadJob {
    const program::Weight* weight;
    int first_panel;
    std::span<std::byte> out;
  };
  std::vector<LoadJob> jobs;
  const std::vector<std::byte*> copies = allocate_copies(weights, mapped, memory_);
  for (const program::Weight& weight : weights) {
    const std::int64_t panel_bytes = weight.panel_bytes();
    const std::byte* offered = mapped[places_.size()].bytes;
    std::byte* start = copies[places_.size()];
    places_.push_back({offered ? offered : start, panel_bytes});
    if (weight.role == program::Weight::Role::vocabulary) {
      tables_.emplace_back(weight, places_.back().start);
    }
    if (offered) continue;
    const auto step = static_cast<int>(ceil_div(kBytesPerJob, panel_bytes));
    for (int first = 0; first < weight.panels(); first += step) {
      const size_t size = std::min(step, weight.panels() - first) * panel_bytes;
      jobs.push_back({&weight, first, {start + first * panel_bytes, size}});
    }
  }
  if (!numa_homes(allowed_cpus(), pool.threads()).empty()) place_on_nodes(program, copies, pool);
  pool.for_each(static_cast<int>(jobs.size()), [&](int item, int /*thread*/) {
    const LoadJob& job = jobs[item];
    source.read(*job.weight, job.first_panel, job.out);
    report(std::ssize(job.out));
  });
}

const std::byte* HostWeights::lend(const program::Weight& wanted) const {
  const auto found = std::ranges::find_if(
      tables_, [&](const auto& table) { return table.first.has_bytes_of(wanted); });
  PLAIT_CHECK(found != tables_.end());
  return found->second;
}

void HostWeights::use(const std::function<void()>& work) const {
  for (const auto& mapping : mappings_) mapping->check_unchanged();
  work();
  for (const auto& mapping : mappings_) {
    if (mapping->check_unchanged()) continue;
    fail("The file of the model's weights was written to during a step. Send the request again.");
  }
}

}  // namespace plait::backend
