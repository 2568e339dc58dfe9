// Groups the tokens by expert, by listing each expert's choices. Their order varies, and no result
// depends on it.
#include "gpu/kernels/common.glsl"
READS(0, int, table)
READS(1, int, choices)
WRITES(2, int, members)
TAKES(RouteParameters)
SHARED(AtomicInt, count, 1)

FN void main() {
  const int expert = int(GROUP_X);
  const int start = expert * op.member_words;
  if (thread() == 0) ATOMIC_STORE(count[0], 0);
  barrier();
  for (int choice = thread(); choice < table[kStepRows] * op.top_k; choice += kThreads) {
    if (choices[2 * choice] == expert) members[start + 1 + atomicAdd(count[0], 1)] = choice;
  }
  barrier();
  if (thread() == 0) members[start] = ATOMIC_LOAD(count[0]);
}
