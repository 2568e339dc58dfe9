// The fields of a request that constrain its answer.
#pragma once
#include <optional>

#include "api/field.h"
#include "plait/request.h"

namespace plait::api::openai {

// Reads response_format, or a field by which another server asks for the same. The engine
// checks the source.
std::optional<Constraint> read_constraint(Body& body);

}  // namespace plait::api::openai
