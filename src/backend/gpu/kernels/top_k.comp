// The first pass of top-k: finds the best tokens in one vocabulary chunk of a row of logits, by
// repeated argmax. The host merges the chunks. Likely tokens have neighbouring ids, so chunks are
// interleaved four ids at a time, and each needs to keep only a few.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/noise.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, uint, requests)
READS(1, float, logits)
WRITES(2, uint, records)
TAKES(TopKParameters)
SHARED(float, scores, kVocabChunkTokens)  // Each thread uses only its own entries.

CONST float kMin = -3e38f;  // This marks padding, and tokens that are taken or impossible.

FN uint asked(int word) { return requests[kListHeaderWords + int(GROUP_Y) * kRequestWords + word]; }
FN int token_at(int place) { return (place / 4 * op.vocab_chunks + int(GROUP_X)) * 4 + place % 4; }

FN bool is_allowed(int token, int mask_at) {
  return mask_at == 0 || (requests[mask_at + token / 32] >> (token % 32) & 1u) != 0u;
}

FN int best_place() {
  int best = thread();
  for (int place = best + kThreads; place < kVocabChunkTokens; place += kThreads) {
    if (scores[place] > scores[best]) best = place;
  }
  return best;
}

FN void main() {
  const int row = int(asked(kRequestRow)) - op.first_row;
  if (GROUP_Y >= requests[kListRequests] || row < 0 || row >= op.rows) return;
  const float scale = uintBitsToFloat(asked(kRequestScale));
  const int ids = int(asked(kRequestIds));
  const int mask_at = int(asked(kRequestMaskAt));

  float max_score = kMin;
  uint is_broken = 0u;
  for (int place = thread(); place < kVocabChunkTokens; place += kThreads) {
    float score = kMin;
    if (token_at(place) < ids) {
      const float scaled = logits[row * op.stride + token_at(place)] * scale;
      if (is_finite(scaled) && is_allowed(token_at(place), mask_at)) score = max(scaled, kMin);
      if (!is_finite(scaled) && floatBitsToUint(scaled) != 0xFF800000u) is_broken = 1u;
    }
    scores[place] = score;
    max_score = max(max_score, score);
  }
  max_score = lane_group_max(max_score, 128u);
  const bool has_noise = asked(kRequestHasNoise) != 0u;
  const uvec2 key = uvec2(asked(kRequestKey), asked(kRequestKey + 1));
  float sum_exp = 0.0f;
  for (int place = thread(); place < kVocabChunkTokens; place += kThreads) {
    if (scores[place] <= kMin) continue;
    sum_exp += bounded_exp(scores[place] - max_score);
    if (has_noise) scores[place] += noise_at(key, uint(token_at(place)));
  }
  sum_exp = lane_group_sum(is_broken != 0u ? not_a_number() : sum_exp, 128u);

  const int record = (int(GROUP_Y) * op.vocab_chunks + int(GROUP_X)) *
                     (kRecordHeaderWords + op.kept * kCandidateWords);
  const int ranks = min(int(asked(kRequestCount)), op.kept);
  int best = best_place();
  for (int rank = 0; rank < ranks; ++rank) {
    // The thread's number breaks ties, at the cost of the score's last bits.
    const uint bid = (level_of(scores[best]) & ~127u) | THREAD;
    if (lane_group_max_uint(bid, 128u) == bid) {
      const int at = record + kRecordHeaderWords + rank * kCandidateWords;
      records[at] = 0xFFFFFFFFu;
      if (scores[best] > kMin) {
        records[at] = uint(token_at(best));
        records[at + 1] = floatBitsToUint(logits[row * op.stride + token_at(best)]);
        records[at + 2] = floatBitsToUint(scores[best]);
      }
      scores[best] = kMin;
      best = best_place();
    }
  }
  const float max_omitted = lane_group_max(scores[best], 128u);
  if (thread() != 0) return;
  records[record + kRecordMaxOmitted] =
      max_omitted > kMin ? floatBitsToUint(max_omitted) : 0xFF800000u;
  records[record + kRecordMax] = floatBitsToUint(max_score);
  records[record + kRecordSumExp] = floatBitsToUint(sum_exp);
  records[record + kRecordLogit] =
      floatBitsToUint(logits[row * op.stride + int(asked(kRequestToken))]);
}
