#include "backend/gpu/top_k_runner.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/gpu/step_table.h"
#include "base/error.h"

namespace plait::backend::gpu {
namespace {

// A hand keeps three times its part of the longest list, and some more. That it holds still more
// of the best is very unlikely, and costs only time.
NominateParameters hands_of(const program::Value& logits) {
  const int hands = ceil_div(logits.stride(), kHandTokens);
  return {.stride = logits.stride(),
          .hands = hands,
          .kept = std::min(TopKRequest::kMaxK, 8 + 3 * TopKRequest::kMaxK / hands)};
}

int hand_words(const NominateParameters& shape) {
  return kHandHeaderWords + shape.kept * kNomineeWords;
}

// For one top-k request.
std::int64_t hand_bytes(const program::Program& program) {
  int words = 1;
  for (const program::Output& output : program.outputs) {
    const NominateParameters shape = hands_of(program[output.value]);
    words = std::max(words, shape.hands * hand_words(shape));
  }
  return words * kWordBytes;
}

int nominations_at_once(const program::Program& program, const ExecutorPlan& plan) {
  return static_cast<int>(std::clamp<std::int64_t>(plan.buffer_limit / hand_bytes(program), 1,
                                                   plan.output_stage.band_rows));
}

std::int64_t nomination_bytes(int count) { return (1 + count * kNominationWords) * kWordBytes; }

}  // namespace

TopKRunner::TopKRunner(Workspace& space, const Capacity& capacity)
    : space_(space),
      at_once_(nominations_at_once(space.program, space.plan)),
      top_k_requests_(space.queue, nomination_bytes(at_once_), "sampling"),
      hands_(space.queue.device().allocate(at_once_ * hand_bytes(space.program), Memory::readback,
                                           "sampling")) {
  scored_.reserve(hand_bytes(space.program) / kWordBytes / kNomineeWords);
  candidates_.reserve(static_cast<size_t>(capacity.picked_rows) * TopKRequest::kMaxK);
  lists_.reserve(capacity.picked_rows);
}

std::int64_t TopKRunner::staging_bytes(const program::Program& program, const ExecutorPlan& plan) {
  const int at_once = nominations_at_once(program, plan);
  return nomination_bytes(at_once) + at_once * hand_bytes(program);
}

std::span<const TopK> TopKRunner::run(program::ValueId logits,
                                      std::span<const TopKRequest> requests) {
  PLAIT_CHECK(requests.size() * TopKRequest::kMaxK <= candidates_.capacity());
  candidates_.clear();
  lists_.clear();
  while (!requests.empty()) {
    const auto count = static_cast<int>(std::min<size_t>(requests.size(), at_once_));
    write(requests.first(count));
    for (const auto& recording : recordings(logits, rows_class(count, at_once_))) {
      space_.queue.submit(*recording);
    }
    space_.queue.wait();
    for (int at = 0; at < count; ++at) {
      PLAIT_CHECK(requests[at].ids <= space_.program[logits].width);
      lists_.push_back(merge(hands_of(space_.program[logits]), at, requests[at].count));
    }
    requests = requests.subspan(count);
  }
  return lists_;
}

const Recordings& TopKRunner::recordings(program::ValueId logits, int requests) {
  Recordings& found = recordings_[{logits, requests}];
  if (!found.empty()) return found;
  CommandWriter writer(space_.queue.device());
  NominateParameters shape = hands_of(space_.program[logits]);
  shape.rows = space_.output_stage.plan.band_rows;
  for (int band = 0; band < space_.output_stage.plan.bands; ++band) {
    shape.first_row = band * shape.rows;
    writer.add({.kernel = "nominate",
                .reads = {top_k_requests_.range(), space_.output_stage.value(logits, band)},
                .writes = {whole(*hands_)},
                .parameters = parameters_of(shape),
                .groups = {shape.hands, requests, 1}});
  }
  return found = writer.take();
}

void TopKRunner::write(std::span<const TopKRequest> requests) {
  std::span<std::uint32_t> list = top_k_requests_.open<std::uint32_t>();
  list[0] = requests.size();
  list = list.subspan(1);
  for (const TopKRequest& request : requests) {
    PLAIT_CHECK(request.count >= 0 && request.count <= TopKRequest::kMaxK);
    const std::uint64_t key = request.noise_key.value_or(0);
    list[kNominationRow] = request.row;
    list[kNominationIds] = request.ids;
    list[kNominationCount] = request.count;
    list[kNominationScale] = std::bit_cast<std::uint32_t>(request.scale);
    list[kNominationHasNoise] = request.noise_key.has_value();
    list[kNominationKey] = static_cast<std::uint32_t>(key);
    list[kNominationKey + 1] = key >> 32;
    list = list.subspan(kNominationWords);
  }
}

TopK TopKRunner::merge(const NominateParameters& shape, int index, int count) {
  const auto hand_at = [&](int hand) {
    return reinterpret_cast<const float*>(hands_->host()) +
           std::int64_t{index * shape.hands + hand} * hand_words(shape);
  };
  float most = std::numeric_limits<float>::lowest();
  float rest = -std::numeric_limits<float>::infinity();
  for (int hand = 0; hand < shape.hands; ++hand) {
    most = std::max(most, hand_at(hand)[kHandMost]);
    rest = std::max(rest, hand_at(hand)[kHandRest]);
  }
  double weight = 0;
  scored_.clear();
  for (int hand = 0; hand < shape.hands; ++hand) {
    const float* words = hand_at(hand);
    weight += words[kHandWeight] * std::exp(double{words[kHandMost]} - most);
    words += kHandHeaderWords;
    for (int rank = 0; rank < std::min(count, shape.kept); ++rank, words += kNomineeWords) {
      const auto token = std::bit_cast<TokenId>(words[0]);
      if (token >= 0) scored_.push_back({{token, words[1]}, words[2]});
    }
  }
  if (std::ssize(scored_) > count) {
    std::ranges::nth_element(scored_, scored_.begin() + count, std::greater(), &Scored::score);
    rest = std::max(rest, scored_[count].score);
    scored_.resize(count);
  }
  for (const Scored& each : scored_) candidates_.push_back(each.candidate);
  return {std::span(candidates_).last(scored_.size()), rest,
          static_cast<float>(most + std::log(weight))};
}

}  // namespace plait::backend::gpu
