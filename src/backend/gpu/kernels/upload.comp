// Copies the used part of a step table to the device. A recorded copy command would take all of it.
#include "gpu/kernels/common.glsl"
READS(0, uvec4, staged)
WRITES(1, uvec4, table)
TAKES(CopyParameters)  // `vectors` is the number of threads in the dispatch.

FN void main() {
  const int vectors = (int(staged[0][kStepWords]) + 3) / 4;
  for (int at = int(GROUP_X) * kThreads + thread(); at < vectors; at += op.vectors) {
    table[at] = staged[at];
  }
}
