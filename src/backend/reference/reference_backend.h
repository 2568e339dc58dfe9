// The scalar back end. It defines every op's arithmetic, down to the order of each sum.
#pragma once
#include <memory>

#include "backend/backend.h"

namespace plait::backend {

std::unique_ptr<Backend> make_reference_backend();

}  // namespace plait::backend
