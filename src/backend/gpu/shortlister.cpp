#include "backend/gpu/shortlister.h"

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
          .kept = std::min(Nomination::kMaxTokens, 8 + 3 * Nomination::kMaxTokens / hands)};
}

int hand_words(const NominateParameters& shape) {
  return kHandHeaderWords + shape.kept * kNomineeWords;
}

// For one nomination.
std::int64_t hand_bytes(const program::Program& program) {
  int words = 1;
  for (const program::Output& output : program.outputs) {
    const NominateParameters shape = hands_of(program[output.value]);
    words = std::max(words, shape.hands * hand_words(shape));
  }
  return words * kWordBytes;
}

int nominations_at_once(const program::Program& program, const ExecutorPlan& plan) {
  return static_cast<int>(
      std::clamp<std::int64_t>(plan.buffer_limit / hand_bytes(program), 1, plan.head.band_rows));
}

std::int64_t nomination_bytes(int count) { return (1 + count * kNominationWords) * kWordBytes; }

}  // namespace

Shortlister::Shortlister(Workspace& space, const Capacity& capacity)
    : space_(space),
      at_once_(nominations_at_once(space.program, space.plan)),
      nominations_(space.queue, nomination_bytes(at_once_), "sampling"),
      hands_(space.queue.device().allocate(at_once_ * hand_bytes(space.program), Memory::readback,
                                           "sampling")) {
  scored_.reserve(hand_bytes(space.program) / kWordBytes / kNomineeWords);
  nominees_.reserve(static_cast<size_t>(capacity.picked_rows) * Nomination::kMaxTokens);
  lists_.reserve(capacity.picked_rows);
}

std::int64_t Shortlister::staging_bytes(const program::Program& program, const ExecutorPlan& plan) {
  const int at_once = nominations_at_once(program, plan);
  return nomination_bytes(at_once) + at_once * hand_bytes(program);
}

std::span<const Shortlist> Shortlister::run(program::ValueId logits,
                                            std::span<const Nomination> nominations) {
  PLAIT_CHECK(nominations.size() * Nomination::kMaxTokens <= nominees_.capacity());
  nominees_.clear();
  lists_.clear();
  while (!nominations.empty()) {
    const auto count = static_cast<int>(std::min<size_t>(nominations.size(), at_once_));
    write(nominations.first(count));
    for (const auto& recording : recordings(logits, rows_class(count, at_once_))) {
      space_.queue.submit(*recording);
    }
    space_.queue.wait();
    for (int at = 0; at < count; ++at) {
      PLAIT_CHECK(nominations[at].ids <= space_.program[logits].width);
      lists_.push_back(merge(hands_of(space_.program[logits]), at, nominations[at].count));
    }
    nominations = nominations.subspan(count);
  }
  return lists_;
}

const Recordings& Shortlister::recordings(program::ValueId logits, int nominations) {
  Recordings& found = recordings_[{logits, nominations}];
  if (!found.empty()) return found;
  CommandWriter writer(space_.queue.device());
  NominateParameters shape = hands_of(space_.program[logits]);
  shape.rows = space_.head.plan.band_rows;
  for (int band = 0; band < space_.head.plan.bands; ++band) {
    shape.first_row = band * shape.rows;
    writer.add({.kernel = "nominate",
                .reads = {nominations_.range(), space_.head.value(logits, band)},
                .writes = {whole(*hands_)},
                .parameters = parameters_of(shape),
                .groups = {shape.hands, nominations, 1}});
  }
  return found = writer.take();
}

void Shortlister::write(std::span<const Nomination> nominations) {
  std::span<std::uint32_t> list = nominations_.open<std::uint32_t>();
  list[0] = nominations.size();
  list = list.subspan(1);
  for (const Nomination& nomination : nominations) {
    PLAIT_CHECK(nomination.count >= 0 && nomination.count <= Nomination::kMaxTokens);
    const std::uint64_t key = nomination.noise_key.value_or(0);
    list[kNominationRow] = nomination.row;
    list[kNominationIds] = nomination.ids;
    list[kNominationCount] = nomination.count;
    list[kNominationScale] = std::bit_cast<std::uint32_t>(nomination.scale);
    list[kNominationHasNoise] = nomination.noise_key.has_value();
    list[kNominationKey] = static_cast<std::uint32_t>(key);
    list[kNominationKey + 1] = key >> 32;
    list = list.subspan(kNominationWords);
  }
}

Shortlist Shortlister::merge(const NominateParameters& shape, int index, int count) {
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
  for (const Scored& each : scored_) nominees_.push_back(each.nominee);
  return {std::span(nominees_).last(scored_.size()), rest,
          static_cast<float>(most + std::log(weight))};
}

}  // namespace plait::backend::gpu
