#include "backend/gpu/command_writer.h"

#include <algorithm>
#include <utility>

namespace plait::backend::gpu {
namespace {

// Windows and amdgpu reset a GPU after two seconds. The margin is for rough estimates, throttling
// and other programs.
constexpr double kSecondsPerRecording = 0.1;

bool any_overlap(const std::vector<Range>& these, const std::vector<Range>& those) {
  return std::ranges::any_of(these, [&](const Range& a) {
    return std::ranges::any_of(those, [&](const Range& b) {
      return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
    });
  });
}

}  // namespace

void CommandWriter::add(Launch launch) {
  const double seconds = launch.multiply_adds / (launch.is_float ? rates_.floats : rates_.integer);
  if (seconds_ + seconds > kSecondsPerRecording) end_recording();
  seconds_ += seconds;
  if (any_overlap(launch.reads, written_) || any_overlap(launch.writes, written_) ||
      any_overlap(launch.writes, read_)) {
    commands_.emplace_back(Barrier{});
    read_.clear();
    written_.clear();
  }
  read_.insert(read_.end(), launch.reads.begin(), launch.reads.end());
  written_.insert(written_.end(), launch.writes.begin(), launch.writes.end());

  std::vector<Range> bindings = std::move(launch.reads);
  bindings.insert(bindings.end(), launch.writes.begin(), launch.writes.end());
  commands_.emplace_back(Dispatch{launch.kernel, std::move(launch.constants), std::move(bindings),
                                  std::move(launch.parameters), launch.groups, launch.threads,
                                  launch.shared_bytes});
}

void CommandWriter::end_recording() {
  if (!commands_.empty()) recordings_.push_back(device_.record(commands_));
  commands_.clear();
  read_.clear();
  written_.clear();
  seconds_ = 0;
}

Recordings CommandWriter::take() {
  end_recording();
  return std::exchange(recordings_, {});
}

}  // namespace plait::backend::gpu
