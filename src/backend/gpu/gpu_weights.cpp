#include "backend/gpu/gpu_weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backend/gpu/driver_rules.h"
#include "backend/gpu/panel_layout.h"
#include "base/error.h"
#include "base/page_cache.h"
#include "base/units.h"

namespace plait::backend::gpu {
namespace {
using program::kPanelRows;
using program::Weight;

constexpr std::int64_t kMaxWeightBufferBytes = kGiB;  // Larger ones may fail in fragmented memory.
constexpr std::int64_t kBytesPerUploadJob = kMiB;
constexpr std::int64_t kUploadBytes = 32 * kMiB;

bool is_vector(const Weight& weight) { return weight.role == Weight::Role::vector; }

std::int64_t device_panel_bytes(const Weight& weight) {
  return is_vector(weight) ? weight.panel_bytes() : PanelLayout(weight).panel_bytes();
}

struct UploadJob {
  const Weight* weight;
  int first_panel;
  int panels;
  Range to;
  std::int64_t staged_at = 0;
};

// Upload memory is slow unless it is written in order, so panels are repacked in ordinary memory
// first.
void stage_panels(const UploadJob& job, const program::WeightSource& source, std::byte* staging) {
  const Weight& weight = *job.weight;
  std::vector<std::byte> panels(job.panels * weight.panel_bytes());
  source.read(weight, job.first_panel, panels);
  if (!is_vector(weight)) {
    const PanelLayout layout(weight);
    std::vector<std::byte> repacked(job.to.bytes);
    for (int panel = 0; panel < job.panels; ++panel) {
      layout.repack(&panels[panel * weight.panel_bytes()], &repacked[panel * layout.panel_bytes()]);
    }
    panels = std::move(repacked);
  }
  std::memcpy(staging + job.staged_at, panels.data(), panels.size());
}

std::vector<UploadJob> upload_jobs(const program::Program& program, const GpuWeights& weights) {
  std::vector<UploadJob> jobs;
  for (size_t index = 0; index < program.weights.size(); ++index) {
    const Weight& weight = program.weights[index];
    const std::int64_t panel_bytes = device_panel_bytes(weight);
    const auto step = static_cast<int>(ceil_div(kBytesPerUploadJob, panel_bytes));
    for (const WeightPart& part : weights.parts(static_cast<program::WeightId>(index))) {
      const int panels = part.rows / kPanelRows;
      for (int first = 0; first < panels; first += step) {
        const int count = std::min(step, panels - first);
        const Range to{weights.range(part).buffer, part.offset + first * panel_bytes,
                       count * panel_bytes};
        jobs.push_back({&weight, part.first_row / kPanelRows + first, count, to});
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
    const std::int64_t panel_bytes = device_panel_bytes(weight);
    const std::int64_t overrun = is_vector(weight) ? 0 : PanelLayout(weight).overrun_bytes();
    if (panel_bytes + overrun > limit) {
      fail_to_fit_a_buffer("one panel of " + weight.tensor.name, panel_bytes + overrun, limit);
    }
    const auto step =
        static_cast<int>(std::min<std::int64_t>((limit - overrun) / panel_bytes, kMaxGroups));
    std::vector<WeightPart>& own = parts.emplace_back();
    for (int first = 0; first < weight.panels(); first += step) {
      const int panels = std::min(step, weight.panels() - first);
      const std::int64_t bytes = panels * panel_bytes + overrun;
      if (buffer_bytes.empty() || buffer_bytes.back() + bytes > limit) buffer_bytes.push_back(0);
      own.push_back({first * kPanelRows, panels * kPanelRows,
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
    : device_(std::move(device)), placement_(program, preferred_buffer_bytes(device_->info())) {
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
    total_bytes += job.panels * job.weight->panel_bytes();
  }
  const auto staging = device_->allocate(room, Memory::upload, "loading the weights");
  FilesRead files;
  std::int64_t loaded_bytes = 0;
  for (std::span<UploadJob> rest = jobs; !rest.empty();) {
    std::vector<Command> copies;
    std::int64_t used = 0;
    for (UploadJob& job : rest) {
      if (used + job.to.bytes > room) break;
      job.staged_at = used;
      copies.emplace_back(Copy{{staging.get(), used, job.to.bytes}, job.to});
      used += job.to.bytes;
      loaded_bytes += job.panels * job.weight->panel_bytes();
    }
    pool.for_each(static_cast<int>(copies.size()), [&](int job, int /*thread*/) {
      const FilesRead::Scope noting(files);
      stage_panels(rest[job], source, staging->host());
    });
    const auto recording = device_->record(copies);
    device_->submit(*recording);
    device_->wait();
    rest = rest.subspan(copies.size());
    if (progress) progress(loaded_bytes, total_bytes);
  }
  // The KV cache and any draft model are allocated next, from the memory that the files now fill.
  if (device_->info().kind == DeviceKind::integrated) files.drop_from_page_cache();
}

}  // namespace plait::backend::gpu
