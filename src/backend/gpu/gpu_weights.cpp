#include "backend/gpu/gpu_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backend/gpu/strips.h"
#include "base/error.h"
#include "base/units.h"

namespace plait::backend::gpu {
namespace {
using program::kPanelRows;
using program::Weight;

constexpr std::int64_t kMaxWeightBufferBytes = kGiB;  // Larger ones may fail in fragmented memory.
constexpr int kMaxShardPanels = kMaxGroups * kStripRows / kPanelRows;
constexpr std::int64_t kBytesPerUploadJob = kMiB;
constexpr std::int64_t kUploadBytes = 32 * kMiB;

bool is_vector(const Weight& weight) { return weight.role == Weight::Role::vector; }

std::int64_t device_piece_bytes(const Weight& weight) {
  return is_vector(weight) ? weight.panel_bytes() : StripLayout(weight).panel_bytes();
}

struct UploadJob {
  const Weight* weight;
  int first_panel;
  int pieces;
  Range to;
  std::int64_t staged_at = 0;
};

// Upload memory is slow unless it is written in order, so panels are repacked beside it.
void stage_pieces(const UploadJob& job, const program::WeightSource& source, std::byte* staging) {
  const Weight& weight = *job.weight;
  std::vector<std::byte> pieces(job.pieces * weight.panel_bytes());
  source.read(weight, job.first_panel, pieces);
  if (!is_vector(weight)) {
    const StripLayout layout(weight);
    std::vector<std::byte> strips(job.to.bytes);
    for (int piece = 0; piece < job.pieces; ++piece) {
      layout.repack(&pieces[piece * weight.panel_bytes()], &strips[piece * layout.panel_bytes()]);
    }
    pieces = std::move(strips);
  }
  std::memcpy(staging + job.staged_at, pieces.data(), pieces.size());
}

std::vector<UploadJob> upload_jobs(const program::Program& program, const GpuWeights& weights) {
  std::vector<UploadJob> jobs;
  for (size_t index = 0; index < program.weights.size(); ++index) {
    const Weight& weight = program.weights[index];
    const std::int64_t panel_bytes = device_piece_bytes(weight);
    const auto step = static_cast<int>(ceil_div(kBytesPerUploadJob, panel_bytes));
    for (const Shard& shard : weights.shards(static_cast<program::WeightId>(index))) {
      const int pieces = shard.rows / kPanelRows;
      for (int first = 0; first < pieces; first += step) {
        const int count = std::min(step, pieces - first);
        const Range to{weights.range(shard).buffer, shard.offset + first * panel_bytes,
                       count * panel_bytes};
        jobs.push_back({&weight, shard.first_row / kPanelRows + first, count, to});
      }
    }
  }
  return jobs;
}

}  // namespace

void fail_to_fit_a_buffer(std::string_view what, std::int64_t bytes,
                          std::int64_t max_buffer_bytes) {
  fail("This GPU's buffers hold at most {}, and {} takes {}. Use --device cpu.",
       format_bytes(max_buffer_bytes), what, format_bytes(bytes));
}

WeightPlacement::WeightPlacement(const program::Program& program, std::int64_t max_buffer_bytes) {
  const std::int64_t limit = std::min(max_buffer_bytes, kMaxWeightBufferBytes);
  for (const Weight& weight : program.weights) {
    const std::int64_t panel_bytes = device_piece_bytes(weight);
    if (panel_bytes > limit) {
      fail_to_fit_a_buffer("the least part of " + weight.tensor.name, panel_bytes, limit);
    }
    const auto step =
        static_cast<int>(std::min<std::int64_t>(limit / panel_bytes, kMaxShardPanels));
    std::vector<Shard>& own = shards.emplace_back();
    for (int first = 0; first < weight.panels(); first += step) {
      const int pieces = std::min(step, weight.panels() - first);
      const std::int64_t bytes = pieces * panel_bytes;
      if (buffer_bytes.empty() || buffer_bytes.back() + bytes > limit) buffer_bytes.push_back(0);
      own.push_back({first * kPanelRows, pieces * kPanelRows,
                     static_cast<int>(buffer_bytes.size()) - 1, buffer_bytes.back(), bytes});
      buffer_bytes.back() += round_up(bytes, kBindingAlignment);
    }
  }
}

std::int64_t WeightPlacement::bytes() const {
  return std::accumulate(buffer_bytes.begin(), buffer_bytes.end(), std::int64_t{0});
}

GpuWeights::GpuWeights(std::shared_ptr<Device> device, const program::Program& program,
                       const program::WeightSource& source, ThreadPool& pool,
                       const Backend::Progress& progress)
    : device_(std::move(device)), placement_(program, device_->info().max_buffer_bytes) {
  for (const std::int64_t bytes : placement_.buffer_bytes) {
    buffers_.push_back(device_->allocate(bytes, Memory::device, "the weights"));
  }
  std::vector<UploadJob> jobs = upload_jobs(program, *this);
  if (jobs.empty()) return;

  std::int64_t room =
      std::min({kUploadBytes, device_->info().max_buffer_bytes, placement_.bytes()});
  std::int64_t total_bytes = 0;
  for (const UploadJob& job : jobs) {
    room = std::max(room, job.to.bytes);
    total_bytes += job.pieces * job.weight->panel_bytes();
  }
  const auto staging = device_->allocate(room, Memory::upload, "loading the weights");
  std::int64_t loaded_bytes = 0;
  for (std::span<UploadJob> rest = jobs; !rest.empty();) {
    std::vector<Command> copies;
    std::int64_t used = 0;
    for (UploadJob& job : rest) {
      if (used + job.to.bytes > room) break;
      job.staged_at = used;
      copies.emplace_back(Copy{{staging.get(), used, job.to.bytes}, job.to});
      used += job.to.bytes;
      loaded_bytes += job.pieces * job.weight->panel_bytes();
    }
    pool.for_each(static_cast<int>(copies.size()), [&](int job, int /*thread*/) {
      stage_pieces(rest[job], source, staging->host());
    });
    const auto recording = device_->record(copies);
    device_->submit(*recording);
    device_->wait();
    rest = rest.subspan(copies.size());
    if (progress) progress(loaded_bytes, total_bytes);
  }
}

}  // namespace plait::backend::gpu
