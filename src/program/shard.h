// The pass for tensor parallelism: it gives each of several ranks its shard of a program.
#pragma once
#include "program/program.h"

namespace plait::program {

// Every matmul is column-parallel: ranks divide its outputs, as threads do, and never a sum.
// Megatron-LM makes every second matmul row-parallel and follows it with an all-reduce, but that
// would make the order of additions, and so the bits, depend on the number of ranks. Here a value
// stays sharded for as long as its readers can work on shards, and an all-gather then makes it
// whole. So the results have the bits of the unsharded program's. Only rank 0 has the outputs.
//
// `whole` is compiled, and so is the result. Its weights are shards of `whole`'s.
Program shard(const Program& whole, int rank, int ranks);

}  // namespace plait::program
