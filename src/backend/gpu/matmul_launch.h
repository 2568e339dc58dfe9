// Chooses a matmul's kernel and tiles for the device.
#pragma once
#include "backend/gpu/command_writer.h"
#include "backend/gpu/kernel_interface.h"
#include "program/weight.h"

namespace plait::backend::gpu {

struct MatMulBatch {
  int rows;  // Each matrix gets at most this many or, for experts, about this many.
  int matrices = 1;
};

// Returns a launch without its bindings, and adds the matrix's shape and layout to `fields`. The
// device and the format decide the family of kernels. The batch chooses only within the family,
// whose kernels all give the same bits.
Launch matmul_launch(const DeviceInfo& device, const program::Weight& matrix, MatMulBatch batch,
                     MatMulParameters fields);

}  // namespace plait::backend::gpu
