// A stage, recorded for one class of steps.
#pragma once
#include <variant>
#include <vector>

#include "backend/gpu/step_table.h"
#include "backend/gpu/workspace.h"

namespace plait::backend::gpu {

// Usually one recording. The ops are those that need the host, and point into the workspace.
using Script = std::vector<
    std::variant<std::unique_ptr<Recording>, const program::Input*, const program::AllGather*>>;

// `stage` is the workspace's body or head.
Script record_script(const Workspace& space, const StageBuffers& stage, const ShapeClass& shape);

}  // namespace plait::backend::gpu
