// What Slang compiles. scripts/wgsl.py defines KERNEL, and a SIZE_n for each SIZE_CONSTANT.
#include "webgpu/prelude.slang"
#include KERNEL

[numthreads(128, 1, 1)]
void entry() { main(); }
