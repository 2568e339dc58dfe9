#include "backend/gpu/workspace.h"

#include "backend/gpu/driver_rules.h"

namespace plait::backend::gpu {
namespace {

std::int64_t draw_bytes(const ExecutorPlan& plan) {
  return kWordBytes * plan.output_stage.chunks * plan.output_stage.chunk_rows;
}

}  // namespace

StageBuffers::StageBuffers(Queue& queue, const program::Program& compiled, const StagePlan& sizes,
                           int program::Value::*value_offset)
    : program(compiled), plan(sizes), offset(value_offset) {
  const auto allocate = [&](std::int64_t bytes) {
    return queue.device().allocate(bytes, Memory::device, "activations");
  };
  for (int chunk = 0; chunk < plan.chunks; ++chunk) {
    chunks.push_back({allocate(plan.value_bytes),
                      {allocate(plan.quant_bytes), allocate(plan.quant_bytes)},
                      allocate(plan.table_bytes),
                      Outbox(queue, plan.table_bytes, "page tables")});
    if (plan.image_bytes > 0) chunks.back().images.emplace(queue, plan.image_bytes, "images");
  }
}

Range StageBuffers::value(program::ValueId id, int chunk) const {
  return {chunks[chunk].values.get(), kWordBytes * (program[id].*offset) * plan.spacing(),
          kWordBytes * program[id].stride() * plan.chunk_rows};
}

Workspace::Workspace(std::shared_ptr<Device> device, program::Program compiled,
                     std::shared_ptr<const GpuWeights> loaded, const Capacity& capacity,
                     const WorkRates& measured)
    : queue(std::move(device)),
      rates(measured),
      program(std::move(compiled)),
      weights(std::move(loaded)),
      plan(program, capacity, queue.device().info().max_buffer_bytes,
           preferred_buffer_bytes(queue.device().info()),
           attention_tile_queries(queue.device().info(), capacity.cache_type)),
      body(queue, program, plan.body, &program::Value::body_offset),
      output_stage(queue, program, plan.output_stage, &program::Value::output_offset),
      scratches(plan.body.scratch_bytes.size()),
      draws(queue.device().allocate(draw_bytes(plan), Memory::device, "sampling")),
      pages(queue, plan.pages, "the KV cache"),
      states(queue, plan.states, "the recurrent states") {
  for (size_t index = 0; index < scratches.size(); ++index) {
    if (const std::int64_t bytes = plan.scratch_bytes(index); bytes > 0) {
      scratches[index] = queue.device().allocate(bytes, Memory::device, "activations");
    }
  }
}

Footprint Workspace::footprint(const ExecutorPlan& plan) {
  Footprint sum{.weights_bytes = 0,
                .buffers_bytes = draw_bytes(plan),
                .page_bytes = plan.pages.bytes_each,
                .state_bytes = plan.states.bytes_each,
                .staging_bytes = plan.pages.staging_bytes() + plan.states.staging_bytes(),
                .max_pages = plan.pages.max_ids,
                .max_states = plan.states.max_ids};
  for (const StagePlan* stage : {&plan.body, &plan.output_stage}) {
    sum.buffers_bytes +=
        stage->chunks * (stage->value_bytes + 2 * stage->quant_bytes + stage->table_bytes);
    sum.staging_bytes += stage->chunks * (stage->table_bytes + stage->image_bytes);
  }
  for (size_t index = 0; index < plan.body.scratch_bytes.size(); ++index) {
    sum.buffers_bytes += plan.scratch_bytes(index);
  }
  return sum;
}

}  // namespace plait::backend::gpu
