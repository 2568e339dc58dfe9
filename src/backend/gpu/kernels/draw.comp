// The second pass of top-k: sends a request's records to the host, and draws a token from their
// candidates, so that the next step can start without the host. The host checks the draw against
// its own sample, so an error here costs only time.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/noise.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, uint, requests)
READS(1, uint, records)
WRITES(2, uint, inbox)  // Each request has its records, and then its draw.
WRITES(3, uint, draws)
TAKES(TopKParameters)

CONST int kMaxCandidates = 2048;
CONST float kNone = -3e38f;
SHARED(float, scores, kMaxCandidates)  // Each thread uses only its own entries.

FN int record_words() { return kRecordHeaderWords + op.kept * kCandidateWords; }
FN int record_at(int chunk) { return (int(GROUP_X) * op.vocab_chunks + chunk) * record_words(); }
FN uint asked(int word) { return requests[kListHeaderWords + int(GROUP_X) * kRequestWords + word]; }

// The best of every chunk come first.
FN int candidate_at(int index) {
  return record_at(index % op.vocab_chunks) + kRecordHeaderWords +
         index / op.vocab_chunks * kCandidateWords;
}

// Sums the weights of the candidates that reach `level`, or counts them.
FN float total_from(uint level, int candidates, bool weighs, float top) {
  float sum = 0.0f;
  for (int index = thread(); index < candidates; index += kThreads) {
    if (level_of(scores[index]) >= level) sum += weighs ? bounded_exp(scores[index] - top) : 1.0f;
  }
  return lane_group_sum(sum, 128u);
}

// Finds, to 24 bits, the highest level from which the total reaches `limit`.
FN uint cutoff_for(float limit, int candidates, bool weighs, float top) {
  uint level = 0u;
  for (uint bit = 0x80000000u; bit >= 0x100u; bit /= 2u) {
    if (total_from(level | bit, candidates, weighs, top) >= limit) level |= bit;
  }
  return level;
}

FN float weight_of_row(float top) {
  float sum = 0.0f;
  for (int chunk = thread(); chunk < op.vocab_chunks; chunk += kThreads) {
    sum += uintBitsToFloat(records[record_at(chunk) + kRecordSumExp]) *
           bounded_exp(uintBitsToFloat(records[record_at(chunk) + kRecordMax]) - top);
  }
  return lane_group_sum(sum, 128u);
}

// Returns the lowest level that the filters keep.
FN uint filtered_level(int candidates, float top) {
  const uint top_k = asked(kRequestTopK);
  const float top_p = uintBitsToFloat(asked(kRequestTopP));
  const float min_p = uintBitsToFloat(asked(kRequestMinP));
  uint level = top_k > 1u ? cutoff_for(float(top_k), candidates, false, top) : 0u;
  if (top_p < 1.0f) {
    const float weight = top_k > 1u ? total_from(level, candidates, true, top) : weight_of_row(top);
    level = max(level, cutoff_for(top_p * weight, candidates, true, top));
  }
  return min_p > 0.0f ? max(level, level_of(top + log(min_p))) : level;
}

FN void main() {
  if (GROUP_X >= requests[kListRequests]) return;
  const int ranks = min(int(asked(kRequestCount)), op.kept);
  const int words = op.vocab_chunks * record_words();
  const int inbox_at = int(GROUP_X) * (words + 1);
  for (int at = thread(); at < words; at += kThreads) {
    if (at % record_words() >= kRecordHeaderWords + ranks * kCandidateWords) continue;
    inbox[inbox_at + at] = records[record_at(0) + at];
  }

  const int candidates = min(op.vocab_chunks * ranks, kMaxCandidates);
  float top = kNone;
  for (int index = thread(); index < candidates; index += kThreads) {
    const int at = candidate_at(index);
    scores[index] = records[at] == 0xFFFFFFFFu ? kNone : uintBitsToFloat(records[at + 2]);
    top = max(top, scores[index]);
  }
  top = lane_group_max(top, 128u);
  if (asked(kRequestTopK) != 1u) {
    const uint level = filtered_level(candidates, top);
    const uvec2 key = uvec2(asked(kRequestKey), asked(kRequestKey + 1));
    top = kNone;
    for (int index = thread(); index < candidates; index += kThreads) {
      const bool is_kept = scores[index] > kNone && level_of(scores[index]) >= level;
      scores[index] = is_kept ? scores[index] + noise_at(key, records[candidate_at(index)]) : kNone;
      top = max(top, scores[index]);
    }
    top = lane_group_max(top, 128u);
  }

  uint inverted = 0u;  // The lowest id wins a tie.
  for (int index = thread(); index < candidates; index += kThreads) {
    if (scores[index] == top) inverted = max(inverted, ~records[candidate_at(index)]);
  }
  inverted = lane_group_max_uint(inverted, 128u);
  if (thread() != 0) return;
  const uint token = inverted == 0u ? 0u : ~inverted;
  draws[requests[kListFirstDraw] + GROUP_X] = token;
  inbox[inbox_at + words] = token;
}
