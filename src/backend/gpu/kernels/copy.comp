// Copies pages or states. A thread handles the same offset in each, so the copies keep their order.
#include "gpu/kernels/common.glsl"
READS(0, int, copies)
WRITES(1, uvec4, pool)
TAKES(CopyParameters)
SHARED(int, list, 128)

FN void main() {
  list[thread()] = copies[thread()];
  barrier();
  const int at = int(GROUP_X) * kThreads + thread();
  if (at >= op.vectors) return;
  for (int copy = 0; copy < list[0]; ++copy) {
    pool[list[2 + 2 * copy] * op.vectors + at] = pool[list[1 + 2 * copy] * op.vectors + at];
  }
}
