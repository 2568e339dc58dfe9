// Lets the models of a process use one GPU from their several threads.
#pragma once
#include <memory>

#include "backend/gpu/driver.h"

namespace plait::engine {

// Calls to the result, and the destructors of what it makes, take turns. A wait() may then also
// wait for what others have submitted, but never for less than the caller's own.
std::shared_ptr<backend::gpu::Device> share_among_threads(
    std::shared_ptr<backend::gpu::Device> device);

}  // namespace plait::engine
