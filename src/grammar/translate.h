// Translates a constraint of any kind to a network.
#pragma once
#include <string>

#include "base/units.h"
#include "grammar/network.h"
#include "plait/request.h"

namespace plait::grammar {

inline constexpr std::int64_t kMaxSourceBytes = kMiB;
inline constexpr std::int64_t kMaxNetworkBytes = 4 * kMiB;

Network translate(const Constraint& constraint);  // Throws RequestError.

// It is equal for constraints that differ at most in their fields. Throws RequestError if the
// constraint is too large.
std::string identity_of(const Constraint& constraint);

bool is_within_source_limit(const Constraint& constraint);
std::string field_of(const Constraint& constraint);

}  // namespace plait::grammar
