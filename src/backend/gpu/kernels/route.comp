// The MoE router: chooses a row's top-k experts, with ties to the lower index, and lists them in
// ascending order with their routing weights.
#include "gpu/kernels/common.glsl"
#include "gpu/kernels/lane_groups.glsl"
READS(0, int, table)
READS(1, float, scores)
READS(2, float, biases)
READS(3, float, scales)
WRITES(4, uvec2, choices)
TAKES(RouteParameters)
SHARED(uint, levels, kMaxExperts)
SHARED(uint, group_levels, kMaxTopK)
SHARED(int, best, kMaxTopK)

// The inverse of level_of().
FN float float_of(uint level) {
  return uintBitsToFloat(level >= 0x80000000u ? level & 0x7FFFFFFFu : ~level);
}

// This is a routing weight before any normalization.
FN float strength(float score, float max_score) {
  return op.routing_weights >= kSigmoidWeights ? times_sigmoid(1.0f, score)
                                               : bounded_exp(score - max_score);
}

FN float max_of_all(int start) {
  float maximum = scores[start];
  for (int at = thread(); at < op.experts; at += kThreads) maximum = max(maximum, scores[start + at]);
  return lane_group_max(maximum, 128u);
}

FN float total_of_all(int start, float max_score) {
  float total = 0.0f;
  for (int at = thread(); at < op.experts; at += kThreads) {
    total += bounded_exp(scores[start + at] - max_score);
  }
  return lane_group_sum(total, 128u);
}

// Gives the lowest level to the experts of all but the best groups.
FN void keep_best_groups() {
  const int size = op.experts / op.groups;
  if (thread() < op.groups) {
    uint first = 0u;
    uint second = 0u;
    for (int at = thread() * size; at < (thread() + 1) * size; ++at) {
      second = max(second, min(first, levels[at]));
      first = max(first, levels[at]);
    }
    group_levels[thread()] =
        op.best_experts == 1 ? first : level_of(float_of(first) + float_of(second));
  }
  barrier();
  for (int expert = thread(); expert < op.experts; expert += kThreads) {
    const int group = expert / size;
    const uint level = group_levels[group];
    int rank = 0;
    for (int other = 0; other < op.groups; ++other) {
      const uint rival = group_levels[other];
      if (rival > level || (rival == level && other < group)) ++rank;
    }
    if (rank >= op.chosen_groups) levels[expert] = 0u;
  }
  barrier();
}

FN void main() {
  const int row = int(GROUP_X);
  if (row >= table[kStepRows]) return;
  const int start = row * op.stride;
  const bool is_ranked_by_softmax =
      op.ranks_probabilities != 0 && op.routing_weights < kSigmoidWeights;
  float max_score = 0.0f;
  float total = 1.0f;
  if (is_ranked_by_softmax) {
    max_score = max_of_all(start);
    total = total_of_all(start, max_score);
  }
  for (int expert = thread(); expert < op.experts; expert += kThreads) {
    float score = scores[start + expert];
    if (op.ranks_probabilities != 0) score = strength(score, max_score) / total;
    if (op.has_bias != 0) score += biases[expert];
    levels[expert] = level_of(score);
  }
  barrier();
  if (op.groups > 1) keep_best_groups();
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

  const int expert = best[min(thread(), op.top_k - 1)];
  const float score = scores[start + expert];
  if (!is_ranked_by_softmax) {
    max_score = scores[start + best[0]];
  } else if (op.routing_weights == kSoftmaxOfTopK) {
    max_score = lane_group_max(score, 128u);
  }
  const float own = strength(score, max_score);
  if (op.routing_weights == kSoftmaxOfAll) {
    total = total_of_all(start, max_score);
  } else if (op.routing_weights != kSigmoidWeights) {
    total = lane_group_sum(thread() < op.top_k ? own : 0.0f, 128u);
    if (op.routing_weights == kSigmoidOfTopK) total += op.epsilon;
  }
  if (thread() >= op.top_k) return;

  int turn = 0;
  for (int rank = 0; rank < op.top_k; ++rank) turn += best[rank] < expert ? 1 : 0;
  precise float routing_weight = own / total * op.scale;
  if (op.has_scales != 0) routing_weight *= scales[expert];
  choices[row * op.top_k + turn] = uvec2(uint(expert), floatBitsToUint(routing_weight));
}
