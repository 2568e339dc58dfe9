// A stage, captured once for a class of steps and then replayed, as with CUDA graphs.
#pragma once
#include <variant>
#include <vector>

#include "backend/gpu/step_table.h"
#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

// It is usually one recording. Ops that need the host come between recordings, and point into the
// workspace.
using CapturedGraph = std::vector<std::variant<std::unique_ptr<Recording>, const program::Input*,
                                               const program::AllGather*, const program::Offload*>>;

// `stage` is the workspace's body or output stage.
CapturedGraph capture_graph(const Workspace& space, const StageBuffers& stage,
                            const ShapeClass& shape);

}  // namespace plait::backend::gpu
