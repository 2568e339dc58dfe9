// All that an executor's kernels bind.
#pragma once
#include <array>
#include <optional>
#include <vector>

#include "backend/gpu/executor_plan.h"
#include "backend/gpu/gpu_weights.h"
#include "backend/gpu/pool.h"
#include "backend/gpu/queue.h"
#include "backend/gpu/work_rates.h"

namespace plait::backend::gpu {

struct RowChunk {
  std::unique_ptr<Buffer> values;
  std::array<std::unique_ptr<Buffer>, 2> quants;  // Each holds a value in quantized form.
  std::unique_ptr<Buffer> table;
  Outbox staged_table;
  std::optional<Outbox> images = {};
};

struct StageBuffers {
  StageBuffers(Queue& queue, const program::Program& compiled, const StagePlan& sizes,
               int program::Value::*value_offset);

  Range value(program::ValueId id, int chunk) const;

  const program::Program& program;
  const StagePlan& plan;
  int program::Value::*offset;
  std::vector<RowChunk> chunks;
};

struct Workspace {
  Workspace(std::shared_ptr<Device> device, program::Program compiled,
            std::shared_ptr<const GpuWeights> loaded, const Capacity& capacity,
            const WorkRates& measured);

  // Leaves out the weights.
  static Footprint footprint(const ExecutorPlan& plan);

  Range scratch(Scratch which) const { return whole(*scratches[static_cast<size_t>(which)]); }
  std::span<const program::Op> ops_of(const StageBuffers& stage, int pass) const {
    return &stage == &body ? program.pass(pass) : program.output_stage.ops;
  }

  Queue queue;
  const WorkRates rates;
  const program::Program program;
  const std::shared_ptr<const GpuWeights> weights;
  const ExecutorPlan plan;
  StageBuffers body;
  StageBuffers output_stage;
  std::vector<std::unique_ptr<Buffer>> scratches;  // Those that no op needs are null.
  std::unique_ptr<Buffer> draws;  // The token that each of the last top-k requests drew.
  Pool pages;
  Pool states;
};

}  // namespace plait::backend::gpu
