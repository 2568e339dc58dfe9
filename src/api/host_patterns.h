// Hosts as options list them: a name, an address, or "*.example.com" for every name under that one.
// Case and a final dot make no difference.
#pragma once
#include <string_view>

namespace plait::api {

// Gives the host of "host", "host:port" or "[address]:port", or nothing if the text is malformed.
std::string_view host_of(std::string_view authority);

bool is_host_pattern(std::string_view pattern);
bool matches_host(std::string_view host, std::string_view pattern);  // It ignores any port.
std::string_view port_of_pattern(std::string_view pattern);          // It may have none.

}  // namespace plait::api
