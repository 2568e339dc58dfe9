// The names that a server answers to. Checking the Host header stops DNS rebinding, in which a web
// page has its own name resolve to 127.0.0.1 and so counts as the server's own origin.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace plait::server {

// An entry is a name or an address, "*.example.com" for every name under that one, or "*".
void check_allowed_hosts(const std::vector<std::string>& allowed);  // Throws UsageError.

// Whether a Host header names this machine's loopback interface or one of `allowed`. Case, a final
// dot and the port make no difference, since tunnels and containers change the port.
bool is_allowed_host(std::string_view host_header, const std::vector<std::string>& allowed);

}  // namespace plait::server
