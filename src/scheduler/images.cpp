// Which image the vision tower encodes next, and which embeddings each sequence holds.
//
// A sequence claims only the next image that it has yet to compute, and only once the prefix cache
// has had its say. So a cached image is never decoded, and a prompt may have more images than the
// ImageCache holds. A sequence that reaches an image before its embeddings sits out the steps.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "scheduler/scheduler.h"

namespace plait::scheduler {
namespace {

backend::RopePosition rope_position_of(kv::ImageRuns runs, int position) {
  const int shift = kv::rope_shift_at(runs, position);
  const kv::ImageRuns ahead = kv::runs_from(runs, position);
  if (ahead.empty() || ahead[0].start > position || ahead[0].columns == 0) {
    return {position + shift, position + shift, position + shift};
  }
  const int corner = ahead[0].start + shift;
  const int index = position - ahead[0].start;
  return {corner, corner + index / ahead[0].columns, corner + index % ahead[0].columns};
}

}  // namespace

void Scheduler::claim_images() {
  for (Sequence* sequence : running_) {
    if (sequence->runs_ahead().empty() || sequence->is_restoring) continue;
    if (sequence->image && sequence->image->is_ready()) continue;
    skip_cached(*sequence);  // Another sequence may have computed the image meanwhile.
    const kv::ImageRuns runs = sequence->runs_ahead();
    if (sequence->image || runs.empty()) continue;
    const int row = runs[0].first_row + std::max(sequence->tables.length() - runs[0].start, 0);
    sequence->image = image_cache_.claim(sequence->salt, runs, row);
    sequence->claimed_image = runs[0].image;
    sequence->image_ticket = next_image_ticket_++;
  }
}

void Scheduler::write_images(const Sequence& sequence, backend::Segment& segment) {
  const int first = segment.first_position;
  const int end = first + segment.token_count;
  const kv::ImageRuns runs = kv::runs_from(sequence.images, first);
  if (runs.empty() || runs[0].start >= end) return;
  // With room for a whole batch, no earlier segment's spans move.
  const int max_rows = batch_rows(limits_.step_tokens, limits_.max_sequences, limits_.min_step);
  step_.image_runs.reserve(max_rows);
  step_.rope_positions.reserve(max_rows);

  const size_t earlier_runs = step_.image_runs.size();
  for (const kv::ImageRun& run : runs) {
    if (run.start >= end) break;
    const int from = std::max(run.start, first);
    const int count = std::min(run.end(), end) - from;
    step_.image_runs.push_back(
        {from, count, sequence.image->read(run.first_row + from - run.start, count)});
  }
  segment.images = std::span(step_.image_runs).subspan(earlier_runs);
  if (runs[0].columns == 0) return;
  for (int position = first; position < end; ++position) {
    step_.rope_positions.push_back(rope_position_of(sequence.images, position));
  }
  segment.rope_positions = std::span(step_.rope_positions).last(segment.token_count);
}

// Clients take turns, an image at a time, and no image overtakes one that is waiting for room.
std::optional<ImageJob> Scheduler::start_image() {
  const auto is_wanted = [](const Sequence* sequence) {
    return sequence->image && sequence->image->state == ImageRows::State::wanted;
  };
  Sequence* next = nullptr;
  for (Sequence* sequence : running_) {
    if (is_wanted(sequence) && (!next || sequence->image_ticket < next->image_ticket)) {
      next = sequence;
    }
  }
  if (next == nullptr) return std::nullopt;
  if (!image_cache_.try_start(*next->image)) {
    // Those that hold the room may be waiting for pages that the oldest sequence holds. So if
    // nothing can run, they give way to it.
    next = running_.front();
    if (!is_stalled_ || image_cache_.is_encoding() || !is_wanted(next)) return std::nullopt;
    for (Sequence* sequence : running_) {
      if (sequence->image && sequence->image->is_ready()) sequence->image.reset();
    }
    PLAIT_CHECK(image_cache_.try_start(*next->image));
  }
  for (Sequence* sequence : running_) {
    if (group_of(*sequence).client == group_of(*next).client) {
      sequence->image_ticket = next_image_ticket_++;
    }
  }
  return ImageJob{next->image, next->sample.request, next->claimed_image};
}

void Scheduler::finish_image(const ImageClaim& image, int first_row, std::vector<float> values) {
  image_cache_.finish(image, first_row, std::move(values));
  std::erase_if(preempted_claims_, [&](const auto& claim) { return claim.second == image; });
  is_stalled_ = false;
}

std::vector<ImageJob> Scheduler::fail_image(const ImageClaim& image) {
  std::erase_if(preempted_claims_, [&](const auto& claim) { return claim.second == image; });
  std::vector<ImageJob> failed;
  for (Sequence* sequence : running_) {
    if (sequence->image != image) continue;
    failed.push_back({{}, sequence->sample.request, sequence->claimed_image});
  }
  for (const ImageJob& job : failed) cancel(job.request);
  return failed;
}

}  // namespace plait::scheduler
