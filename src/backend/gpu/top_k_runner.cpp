#include "backend/gpu/top_k_runner.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/gpu/step_table.h"
#include "base/error.h"

namespace plait::backend::gpu {
namespace {

// A vocabulary chunk keeps three times its fraction of the largest k, and some more. It is very
// unlikely to hold still more of the top k, and that would only cost a read of the whole row.
TopKParameters vocab_chunks_of(const program::Value& logits) {
  const int vocab_chunks = ceil_div(logits.stride(), kVocabChunkTokens);
  return {.stride = logits.stride(),
          .vocab_chunks = vocab_chunks,
          .kept = std::min(TopKRequest::kMaxK, 8 + 3 * TopKRequest::kMaxK / vocab_chunks)};
}

int record_words(const TopKParameters& shape) {
  return kRecordHeaderWords + shape.kept * kCandidateWords;
}

// Returns the size of the records for one top-k request.
std::int64_t record_bytes(const program::Program& program) {
  int words = 1;
  for (const program::Output& output : program.outputs) {
    const TopKParameters shape = vocab_chunks_of(program[output.value]);
    words = std::max(words, shape.vocab_chunks * record_words(shape));
  }
  return words * kWordBytes;
}

int requests_at_once(const program::Program& program, const ExecutorPlan& plan) {
  return static_cast<int>(std::clamp<std::int64_t>(plan.buffer_limit / record_bytes(program), 1,
                                                   plan.output_stage.chunk_rows));
}

std::int64_t request_bytes(int count) { return (1 + count * kRequestWords) * kWordBytes; }

}  // namespace

TopKRunner::TopKRunner(Workspace& space, const Capacity& capacity)
    : space_(space),
      at_once_(requests_at_once(space.program, space.plan)),
      requests_(space.queue, request_bytes(at_once_), "sampling"),
      records_(space.queue.device().allocate(at_once_ * record_bytes(space.program),
                                             Memory::readback, "sampling")) {
  scored_.reserve(record_bytes(space.program) / kWordBytes / kCandidateWords);
  candidates_.reserve(static_cast<size_t>(capacity.picked_rows) * TopKRequest::kMaxK);
  lists_.reserve(capacity.picked_rows);
}

std::int64_t TopKRunner::staging_bytes(const program::Program& program, const ExecutorPlan& plan) {
  const int at_once = requests_at_once(program, plan);
  return request_bytes(at_once) + at_once * record_bytes(program);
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
      lists_.push_back(merge(vocab_chunks_of(space_.program[logits]), at, requests[at].count));
    }
    requests = requests.subspan(count);
  }
  return lists_;
}

const Recordings& TopKRunner::recordings(program::ValueId logits, int requests) {
  Recordings& found = recordings_[{logits, requests}];
  if (!found.empty()) return found;
  CommandWriter writer(space_.queue.device());
  TopKParameters shape = vocab_chunks_of(space_.program[logits]);
  shape.rows = space_.output_stage.plan.chunk_rows;
  for (int chunk = 0; chunk < space_.output_stage.plan.chunks; ++chunk) {
    shape.first_row = chunk * shape.rows;
    writer.add({.kernel = "top_k",
                .reads = {requests_.range(), space_.output_stage.value(logits, chunk)},
                .writes = {whole(*records_)},
                .parameters = parameters_of(shape),
                .groups = {shape.vocab_chunks, requests, 1}});
  }
  return found = writer.take();
}

void TopKRunner::write(std::span<const TopKRequest> requests) {
  std::span<std::uint32_t> list = requests_.open<std::uint32_t>();
  list[0] = requests.size();
  list = list.subspan(1);
  for (const TopKRequest& request : requests) {
    PLAIT_CHECK(request.count >= 0 && request.count <= TopKRequest::kMaxK);
    const std::uint64_t key = request.noise_key.value_or(0);
    list[kRequestRow] = request.row;
    list[kRequestIds] = request.ids;
    list[kRequestCount] = request.count;
    list[kRequestScale] = std::bit_cast<std::uint32_t>(request.scale);
    list[kRequestHasNoise] = request.noise_key.has_value();
    list[kRequestKey] = static_cast<std::uint32_t>(key);
    list[kRequestKey + 1] = key >> 32;
    list = list.subspan(kRequestWords);
  }
}

TopK TopKRunner::merge(const TopKParameters& shape, int index, int count) {
  const auto record_at = [&](int vocab_chunk) {
    return reinterpret_cast<const float*>(records_->host()) +
           std::int64_t{index * shape.vocab_chunks + vocab_chunk} * record_words(shape);
  };
  float max_score = std::numeric_limits<float>::lowest();
  float max_omitted = -std::numeric_limits<float>::infinity();
  for (int vocab_chunk = 0; vocab_chunk < shape.vocab_chunks; ++vocab_chunk) {
    max_score = std::max(max_score, record_at(vocab_chunk)[kRecordMax]);
    max_omitted = std::max(max_omitted, record_at(vocab_chunk)[kRecordMaxOmitted]);
  }
  double sum_exp = 0;
  scored_.clear();
  for (int vocab_chunk = 0; vocab_chunk < shape.vocab_chunks; ++vocab_chunk) {
    const float* words = record_at(vocab_chunk);
    sum_exp += words[kRecordSumExp] * std::exp(double{words[kRecordMax]} - max_score);
    words += kRecordHeaderWords;
    for (int rank = 0; rank < std::min(count, shape.kept); ++rank, words += kCandidateWords) {
      const auto token = std::bit_cast<TokenId>(words[0]);
      if (token >= 0) scored_.push_back({{token, words[1]}, words[2]});
    }
  }
  if (std::ssize(scored_) > count) {
    std::ranges::nth_element(scored_, scored_.begin() + count, std::greater(), &Scored::score);
    max_omitted = std::max(max_omitted, scored_[count].score);
    scored_.resize(count);
  }
  for (const Scored& each : scored_) candidates_.push_back(each.candidate);
  return {std::span(candidates_).last(scored_.size()), max_omitted,
          static_cast<float>(max_score + std::log(sum_exp))};
}

}  // namespace plait::backend::gpu
