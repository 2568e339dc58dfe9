// The MoE router: chooses a row's top-k experts, with ties to the lower index, and lists them in
// ascending order with their routing weights.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, scores)
WRITES(2, uvec2, choices)
TAKES(RouteParameters)
SHARED(uint, levels, kMaxExperts)
SHARED(int, best, kMaxTopK)

FN void main() {
  const int row = int(GROUP_X);
  if (row >= table[kStepRows]) return;
  const int start = row * op.stride;
  for (int expert = thread(); expert < op.experts; expert += kThreads) {
    levels[expert] = level_of(scores[start + expert]);
  }
  barrier();
  for (int expert = thread(); expert < op.experts; expert += kThreads) {
    const uint level = levels[expert];
    int rank = 0;
    for (int other = 0; other < op.experts; ++other) {
      const uint rival = levels[other];
      if (rival > level || (rival == level && other < expert)) ++rank;
    }
    if (rank < op.top_k) best[rank] = expert;
  }
  barrier();

  const float max_score = scores[start + best[0]];
  const bool weighs_all = op.routing_weights == kSoftmaxOfAll;
  float total = 0.0f;
  for (int at = thread(); at < (weighs_all ? op.experts : op.top_k); at += kThreads) {
    total += bounded_exp(scores[start + (weighs_all ? at : best[at])] - max_score);
  }
  total = lane_group_sum(total, 128u);
  if (thread() >= op.top_k) return;

  const int expert = best[thread()];
  int turn = 0;
  for (int rank = 0; rank < op.top_k; ++rank) turn += best[rank] < expert ? 1 : 0;
  const float score = scores[start + expert];
  const float routing_weight = op.routing_weights == kSigmoidWeights
                                   ? times_sigmoid(1.0f, score)
                                   : bounded_exp(score - max_score) / total;
  choices[row * op.top_k + turn] = uvec2(uint(expert), floatBitsToUint(routing_weight));
}
