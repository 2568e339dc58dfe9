#include "backend/gpu/command_writer.h"

#include <algorithm>
#include <utility>

namespace plait::backend::gpu {
namespace {

// This is about half a second of work for the slowest devices of each kind.
double multiply_adds_per_recording(DeviceKind kind) {
  return kind == DeviceKind::discrete ? 1e12 : 1e11;
}

bool any_overlap(const std::vector<Range>& these, const std::vector<Range>& those) {
  return std::ranges::any_of(these, [&](const Range& a) {
    return std::ranges::any_of(those, [&](const Range& b) {
      return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
    });
  });
}

}  // namespace

void CommandWriter::add(Launch launch) {
  if (multiply_adds_ + launch.multiply_adds > multiply_adds_per_recording(device_.info().kind)) {
    end_recording();
  }
  multiply_adds_ += launch.multiply_adds;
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
                                  std::move(launch.parameters), launch.groups});
}

void CommandWriter::end_recording() {
  if (!commands_.empty()) recordings_.push_back(device_.record(commands_));
  commands_.clear();
  read_.clear();
  written_.clear();
  multiply_adds_ = 0;
}

Recordings CommandWriter::take() {
  end_recording();
  return std::exchange(recordings_, {});
}

}  // namespace plait::backend::gpu
