// The fields of a request that constrain its answer.
#pragma once
#include <optional>

#include "api/field.h"
#include "plait/request.h"

namespace plait::api {

Constraint schema_constraint(const Field& field);  // The field holds a JSON schema.
Constraint any_object(const Field& field);         // Errors will name the field.

// Reads response_format, or a field by which another server asks for the same. The engine
// checks the source.
std::optional<Constraint> read_constraint(Body& body);

}  // namespace plait::api
