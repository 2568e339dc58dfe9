#include "backend/gpu/top_k_runner.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "backend/gpu/step_table.h"
#include "base/error.h"

namespace plait::backend::gpu {
namespace {

constexpr int kMaxRequestUploadGroups = 32;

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

int inbox_words(const TopKParameters& shape) {
  return shape.vocab_chunks * record_words(shape) + 1;
}

// The sizes of the buffers, for any of the program's outputs.
struct TopKSizes {
  TopKSizes(const program::Program& program, const ExecutorPlan& plan) {
    std::int64_t request_words = kRequestWords;
    std::int64_t result_words = 1;
    for (const program::Output& output : program.outputs) {
      const TopKParameters shape = vocab_chunks_of(program[output.value]);
      request_words = std::max<std::int64_t>(request_words, kRequestWords + shape.stride / 32);
      result_words = std::max<std::int64_t>(result_words, inbox_words(shape));
    }
    const std::int64_t room = plan.buffer_limit / kWordBytes - 2 * kListHeaderWords;
    at_once = static_cast<int>(std::clamp<std::int64_t>(
        room / std::max(request_words, result_words), 1, plan.output_stage.chunk_rows));
    request_bytes =
        round_up((kListHeaderWords + at_once * request_words) * kWordBytes, kVectorBytes);
    result_bytes = at_once * result_words * kWordBytes;
  }

  int at_once;
  std::int64_t request_bytes;
  std::int64_t result_bytes;
};

}  // namespace

TopKRunner::TopKRunner(Workspace& space, const Capacity& capacity)
    : space_(space),
      staged_requests_(space.queue, TopKSizes(space.program, space.plan).request_bytes,
                       "sampling") {
  const TopKSizes sizes(space.program, space.plan);
  Device& device = space.queue.device();
  at_once_ = sizes.at_once;
  requests_ = device.allocate(sizes.request_bytes, Memory::device, "sampling");
  records_ = device.allocate(sizes.result_bytes, Memory::device, "sampling");
  inbox_ = device.allocate(sizes.result_bytes, Memory::readback, "sampling");
  scored_.reserve(sizes.result_bytes / at_once_ / kWordBytes / kCandidateWords);
  candidates_.reserve(static_cast<size_t>(capacity.picked_rows) * TopKRequest::kMaxK);
  lists_.reserve(capacity.picked_rows);
}

void TopKRunner::add_footprint(const program::Program& program, const ExecutorPlan& plan,
                               Footprint& sum) {
  const TopKSizes sizes(program, plan);
  sum.buffers_bytes += sizes.request_bytes + sizes.result_bytes;
  sum.staging_bytes += sizes.request_bytes + sizes.result_bytes;
}

std::span<const TopK> TopKRunner::run(program::ValueId logits,
                                      std::span<const TopKRequest> requests,
                                      const std::function<void()>& meanwhile) {
  PLAIT_CHECK(requests.size() * TopKRequest::kMaxK <= candidates_.capacity());
  const int width = space_.program[logits].width;
  for (const TopKRequest& request : requests) {
    PLAIT_CHECK(request.ids <= width && request.token >= 0 && request.token < width);
    PLAIT_CHECK(request.count >= 0 && request.count <= TopKRequest::kMaxK);
  }
  candidates_.clear();
  lists_.clear();
  Queue& queue = space_.queue;
  while (!requests.empty()) {
    const auto some = requests.first(std::min<size_t>(requests.size(), at_once_));
    const auto count = static_cast<int>(some.size());
    requests = requests.subspan(count);
    write(some, static_cast<int>(lists_.size()), meanwhile != nullptr);
    for (const auto& recording : recordings(logits, rows_class(count, at_once_))) {
      queue.submit(*recording);
    }
    const std::int64_t last = queue.submissions() - 1;
    queue.mark();
    if (meanwhile && requests.empty()) meanwhile();
    queue.wait_for(last);
    for (int at = 0; at < count; ++at) {
      lists_.push_back(merge(vocab_chunks_of(space_.program[logits]), at, some[at].count));
    }
  }
  return lists_;
}

void TopKRunner::warm_up(program::ValueId logits) { recordings(logits, 1); }

const Recordings& TopKRunner::recordings(program::ValueId logits, int requests) {
  Recordings& found = recordings_[{logits, requests}];
  if (!found.empty()) return found;
  CommandWriter writer(space_.queue.device());
  const int upload_groups = std::min(requests, kMaxRequestUploadGroups);
  writer.add({.kernel = "upload",
              .reads = {staged_requests_.range()},
              .writes = {whole(*requests_)},
              .parameters = parameters_of(CopyParameters{upload_groups * kGroupThreads}),
              .groups = {upload_groups, 1, 1}});
  TopKParameters shape = vocab_chunks_of(space_.program[logits]);
  shape.rows = space_.output_stage.plan.chunk_rows;
  for (int chunk = 0; chunk < space_.output_stage.plan.chunks; ++chunk) {
    shape.first_row = chunk * shape.rows;
    writer.add({.kernel = "top_k",
                .reads = {whole(*requests_), space_.output_stage.value(logits, chunk)},
                .writes = {whole(*records_)},
                .parameters = parameters_of(shape),
                .groups = {shape.vocab_chunks, requests, 1}});
  }
  // WebGPU reads back all that is bound.
  const Range inbox{inbox_.get(), 0, kWordBytes * requests * inbox_words(shape)};
  writer.add({.kernel = "draw",
              .reads = {whole(*requests_), whole(*records_)},
              .writes = {inbox, whole(*space_.draws)},
              .parameters = parameters_of(shape),
              .groups = {requests, 1, 1}});
  return found = writer.take();
}

void TopKRunner::write(std::span<const TopKRequest> requests, int first_draw, bool draws) {
  const std::span<std::uint32_t> list = staged_requests_.open<std::uint32_t>();
  std::span<std::uint32_t> words = list.subspan(kListHeaderWords);
  size_t used = kListHeaderWords + requests.size() * kRequestWords;
  for (const TopKRequest& request : requests) {
    const TopKRequest::Draw draw = draws ? request.draw : TopKRequest::Draw();
    const std::uint64_t key = request.noise_key.value_or(draw.noise_key);
    words[kRequestRow] = request.row;
    words[kRequestIds] = request.ids;
    words[kRequestCount] = request.count;
    words[kRequestScale] = std::bit_cast<std::uint32_t>(request.scale);
    words[kRequestHasNoise] = request.noise_key.has_value();
    words[kRequestKey] = static_cast<std::uint32_t>(key);
    words[kRequestKey + 1] = key >> 32;
    words[kRequestMaskAt] = request.allowed.empty() ? 0 : used;
    words[kRequestToken] = request.token;
    words[kRequestTopK] = draw.top_k;
    words[kRequestTopP] = std::bit_cast<std::uint32_t>(draw.top_p);
    words[kRequestMinP] = std::bit_cast<std::uint32_t>(draw.min_p);
    words = words.subspan(kRequestWords);
    if (request.allowed.empty()) continue;
    const size_t mask_words = ceil_div(request.ids, 32);
    PLAIT_CHECK(request.allowed.size() >= mask_words);
    std::copy_n(request.allowed.begin(), mask_words, &list[used]);
    used += mask_words;
  }
  list[kListRequests] = requests.size();
  list[kStepWords] = used;
  list[kListFirstDraw] = first_draw;
}

TopK TopKRunner::merge(const TopKParameters& shape, int index, int count) {
  const auto record_at = [&](int vocab_chunk) {
    return reinterpret_cast<const float*>(inbox_->host()) +
           std::int64_t{index} * inbox_words(shape) +
           std::int64_t{vocab_chunk} * record_words(shape);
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
  return {std::span(candidates_).last(scored_.size()), max_omitted, max_score + std::log(sum_exp),
          record_at(0)[kRecordLogit], std::bit_cast<TokenId>(*record_at(shape.vocab_chunks))};
}

}  // namespace plait::backend::gpu
