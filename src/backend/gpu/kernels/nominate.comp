// Finds the best tokens in one hand of a row of logits. Likely tokens have neighbouring ids, so the
// row is dealt out four at a time, and each hand needs to keep only a few.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/noise.glsl"
#include "gpu/kernels/teams.glsl"
READS(0, uint, requests)
READS(1, float, logits)
WRITES(2, uint, hands)
TAKES(NominateParameters)
SHARED(uint, request, 8)
SHARED(float, scores, kHandTokens)  // Each thread uses only its own.

CONST float kMin = -3e38f;  // And below: no token, or one that is taken or impossible.

FN int token_at(int place) { return (place / 4 * op.hands + int(GROUP_X)) * 4 + place % 4; }

FN int best_place() {
  int best = thread();
  for (int place = best + kThreads; place < kHandTokens; place += kThreads) {
    if (scores[place] > scores[best]) best = place;
  }
  return best;
}

FN void main() {
  if (thread() <= kNominationWords) {
    request[thread()] =
        requests[thread() < kNominationWords ? 1 + int(GROUP_Y) * kNominationWords + thread() : 0];
  }
  barrier();
  const int row = int(request[kNominationRow]) - op.first_row;
  if (GROUP_Y >= request[kNominationWords] || row < 0 || row >= op.rows) return;
  const float scale = uintBitsToFloat(request[kNominationScale]);
  const uvec2 key = uvec2(request[kNominationKey], request[kNominationKey + 1]);

  float most = kMin;
  uint is_broken = 0u;
  for (int place = thread(); place < kHandTokens; place += kThreads) {
    float score = kMin;
    if (token_at(place) < int(request[kNominationIds])) {
      const float scaled = logits[row * op.stride + token_at(place)] * scale;
      if (is_finite(scaled)) score = max(scaled, kMin);
      if (!is_finite(scaled) && floatBitsToUint(scaled) != 0xFF800000u) is_broken = 1u;
    }
    scores[place] = score;
    most = max(most, score);
  }
  most = team_most(most, 128u);
  float weight = 0.0f;
  for (int place = thread(); place < kHandTokens; place += kThreads) {
    if (scores[place] <= kMin) continue;
    weight += bounded_exp(scores[place] - most);
    if (request[kNominationHasNoise] != 0u) scores[place] += noise_at(key, uint(token_at(place)));
  }
  weight = team_sum(is_broken != 0u ? uintBitsToFloat(kNaNBits) : weight, 128u);

  const int record = (int(GROUP_Y) * op.hands + int(GROUP_X)) *
                     (kHandHeaderWords + op.kept * kNomineeWords);
  int best = best_place();
  for (int rank = 0; rank < min(int(request[kNominationCount]), op.kept); ++rank) {
    // The thread's number breaks ties, at the cost of the score's last bits.
    const uint bid = (level_of(scores[best]) & ~127u) | THREAD;
    if (team_highest(bid, 128u) == bid) {
      const int at = record + kHandHeaderWords + rank * kNomineeWords;
      hands[at] = 0xFFFFFFFFu;
      if (scores[best] > kMin) {
        hands[at] = uint(token_at(best));
        hands[at + 1] = floatBitsToUint(logits[row * op.stride + token_at(best)]);
        hands[at + 2] = floatBitsToUint(scores[best]);
      }
      scores[best] = kMin;
      best = best_place();
    }
  }
  const float rest = team_most(scores[best], 128u);
  if (thread() != 0) return;
  hands[record + kHandRest] = rest > kMin ? floatBitsToUint(rest) : 0xFF800000u;
  hands[record + kHandMost] = floatBitsToUint(most);
  hands[record + kHandWeight] = floatBitsToUint(weight);
}
