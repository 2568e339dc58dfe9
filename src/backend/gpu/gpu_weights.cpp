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
using program::Lattice;
using program::Weight;

constexpr std::int64_t kMaxWeightBufferBytes = kGiB;  // Larger ones may fail in fragmented memory.
constexpr std::int64_t kBytesPerUploadJob = kMiB;
constexpr std::int64_t kUploadBytes = 32 * kMiB;

// The others are repacked, as panel_layout.h describes.
bool keeps_its_layout(const Weight& weight) {
  return weight.role == Weight::Role::vector || weight.role == Weight::Role::low_rank;
}

std::int64_t device_panel_bytes(const Weight& weight) {
  return keeps_its_layout(weight) ? weight.panel_bytes() : PanelLayout(weight).panel_bytes();
}

std::int64_t bytes_of_points(Lattice lattice) {
  return kWordBytes * std::ssize(points_of(lattice));
}

struct UploadJob {
  const Weight* weight;  // If it is null, the job uploads `points`.
  int first_panel;
  int panels;
  Range to;
  std::span<const std::uint32_t> points;
  std::int64_t staged_at = 0;

  std::int64_t source_bytes() const {
    return weight != nullptr ? panels * weight->panel_bytes() : 0;
  }
};

// Upload memory is slow unless it is written in order, so panels are repacked in ordinary memory
// first.
void stage_panels(const UploadJob& job, const program::WeightSource& source, std::byte* staging) {
  if (job.weight == nullptr) {
    std::memcpy(staging + job.staged_at, job.points.data(), job.points.size_bytes());
    return;
  }
  const Weight& weight = *job.weight;
  std::vector<std::byte> panels(job.source_bytes());
  source.read(weight, job.first_panel, panels);
  if (!keeps_its_layout(weight)) {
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
        jobs.push_back({&weight, part.first_row / kPanelRows + first, count, to, {}});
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
  const auto room_beside = [&](Lattice lattice) {
    std::int64_t room = limit - buffer_bytes.back() - bytes_of_points(lattice);
    for (const auto& [other, offset] : point_offsets.back()) {
      if (other != lattice) room -= bytes_of_points(other);
    }
    return room;
  };
  for (const Weight& weight : program.weights) {
    if (weight.is_borrowed) {
      parts.emplace_back();
      continue;
    }
    const std::int64_t panel_bytes = device_panel_bytes(weight);
    const std::int64_t overrun = keeps_its_layout(weight) ? 0 : PanelLayout(weight).overrun_bytes();
    const Lattice lattice = weight.format.lattice;
    const std::int64_t extra = overrun + bytes_of_points(lattice);
    if (panel_bytes + extra > limit) {
      fail_to_fit_a_buffer("one panel of " + weight.tensor.name, panel_bytes + extra, limit);
    }
    const auto step =
        static_cast<int>(std::min<std::int64_t>((limit - extra) / panel_bytes, kMaxGroups));
    if (weight.role == Weight::Role::low_rank && weight.panels() > step) {
      fail_to_fit_a_buffer(weight.tensor.name, weight.bytes(), limit);
    }
    std::vector<WeightPart>& own = parts.emplace_back();
    for (int first = 0; first < weight.panels(); first += step) {
      const int panels = std::min(step, weight.panels() - first);
      const std::int64_t bytes = panels * panel_bytes + overrun;
      if (buffer_bytes.empty() || bytes > room_beside(lattice)) {
        buffer_bytes.push_back(0);
        point_offsets.emplace_back();
      }
      own.push_back({first * kPanelRows, panels * kPanelRows,
                     static_cast<int>(buffer_bytes.size()) - 1, buffer_bytes.back(), bytes});
      buffer_bytes.back() += round_up(bytes, kBindingAlignment);
      if (weight.format.is_lattice()) point_offsets.back().try_emplace(lattice);
    }
  }
  for (size_t buffer = 0; buffer < buffer_bytes.size(); ++buffer) {
    for (auto& [lattice, offset] : point_offsets[buffer]) {
      offset = buffer_bytes[buffer];
      buffer_bytes[buffer] += bytes_of_points(lattice);
    }
  }
}

std::int64_t WeightPlacement::bytes() const {
  return std::accumulate(buffer_bytes.begin(), buffer_bytes.end(), std::int64_t{0});
}

GpuWeights::GpuWeights(std::shared_ptr<Device> device, const program::Program& program,
                       const program::WeightSource& source, ThreadPool& pool,
                       const Backend::LoadOptions& options)
    : device_(std::move(device)), placement_(program, preferred_buffer_bytes(device_->info())) {
  for (const std::int64_t bytes : placement_.buffer_bytes) {
    buffers_.push_back(device_->allocate(bytes, Memory::device, "the weights"));
  }
  upload(program, source, pool, options.progress);
  const auto* lender = dynamic_cast<const GpuWeights*>(options.lender.get());
  for (size_t index = 0; index < program.weights.size(); ++index) {
    const Weight& weight = program.weights[index];
    if (weight.role == Weight::Role::vocabulary) {
      tables_.emplace_back(weight, static_cast<program::WeightId>(index));
    }
    if (!weight.is_borrowed) continue;
    PLAIT_CHECK(lender != nullptr);
    placement_.parts[index] = borrow(weight, *lender);
  }
}

std::vector<WeightPart> GpuWeights::borrow(const Weight& wanted, const GpuWeights& lender) {
  const auto found = std::ranges::find_if(
      lender.tables_, [&](const auto& table) { return table.first.has_bytes_of(wanted); });
  PLAIT_CHECK(found != lender.tables_.end());
  std::vector<WeightPart> lent = lender.parts(found->second);
  for (WeightPart& part : lent) {
    buffers_.push_back(lender.buffers_[part.buffer]);
    placement_.point_offsets.push_back(lender.placement_.point_offsets[part.buffer]);
    part.buffer = static_cast<int>(buffers_.size()) - 1;
  }
  return lent;
}

void GpuWeights::upload(const program::Program& program, const program::WeightSource& source,
                        ThreadPool& pool, const Backend::Progress& progress) {
  std::vector<UploadJob> jobs = upload_jobs(program, *this);
  if (jobs.empty()) return;
  for (size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    for (const auto& [lattice, offset] : placement_.point_offsets[buffer]) {
      const Range to{buffers_[buffer].get(), offset, bytes_of_points(lattice)};
      jobs.push_back({nullptr, 0, 0, to, points_of(lattice)});
    }
  }

  std::int64_t room =
      std::min({kUploadBytes, device_->info().max_buffer_bytes, placement_.bytes()});
  std::int64_t total_bytes = 0;
  for (const UploadJob& job : jobs) {
    room = std::max(room, job.to.bytes);
    total_bytes += job.source_bytes();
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
      loaded_bytes += job.source_bytes();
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

MatrixBinding GpuWeights::matrices(const WeightPart& part,
                                   const program::WeightFormat& format) const {
  MatrixBinding binding{range(part)};
  if (format.is_lattice()) {
    const std::int64_t ahead =
        placement_.point_offsets[part.buffer].at(format.lattice) - part.offset;
    binding.range.bytes = ahead + bytes_of_points(format.lattice);
    binding.points_at = static_cast<int>(ahead / kWordBytes);
  }
  return binding;
}

}  // namespace plait::backend::gpu
