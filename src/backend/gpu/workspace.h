// All that an executor's kernels bind.
#pragma once
#include <vector>

#include "backend/gpu/executor_plan.h"
#include "backend/gpu/gpu_weights.h"
#include "backend/gpu/pool.h"
#include "backend/gpu/queue.h"

namespace plait::backend::gpu {

struct Band {
  std::unique_ptr<Buffer> values;
  std::unique_ptr<Buffer> quants;  // The 8-bit form of one of them.
  std::unique_ptr<Buffer> table;
  Outbox staged_table;
};

struct StageBuffers {
  StageBuffers(Queue& queue, const program::Program& compiled, const StagePlan& sizes,
               int program::Value::*value_offset);

  Range value(program::ValueId id, int band) const;

  const program::Program& program;
  const StagePlan& plan;
  int program::Value::*offset;
  std::vector<Band> bands;
};

struct Workspace {
  Workspace(std::shared_ptr<Device> device, program::Program compiled,
            std::shared_ptr<const GpuWeights> loaded, const Capacity& capacity);

  // Leaves out the weights.
  static Footprint footprint(const ExecutorPlan& plan);

  Range scratch(Scratch which) const { return whole(*scratches[static_cast<size_t>(which)]); }

  Queue queue;
  const program::Program program;
  const std::shared_ptr<const GpuWeights> weights;
  const ExecutorPlan plan;
  StageBuffers body;
  StageBuffers output_stage;
  std::vector<std::unique_ptr<Buffer>> scratches;  // Null for those that no op needs.
  Pool pages;
  Pool states;
};

}  // namespace plait::backend::gpu
