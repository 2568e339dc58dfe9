#include "api/media/rules.h"

#include <algorithm>
#include <filesystem>

#include "api/field.h"
#include "api/host_patterns.h"
#include "base/error.h"
#include "base/process.h"

namespace plait::api {

void MediaRules::check() const {
  for (const std::string& domain : domains) {
    if (is_host_pattern(domain)) continue;
    fail<UsageError>(
        "--allowed-media-domains takes hosts such as upload.wikimedia.org, *.example.com or "
        "10.0.0.5:9000, with no scheme or path, not {}.",
        excerpt(domain));
  }
  std::error_code absent;
  if (!folder.empty() && !std::filesystem::is_directory(expand_path(folder), absent)) {
    fail<UsageError>("--allowed-local-media-path must be a folder, and {} is none.", folder);
  }
}

bool MediaRules::allows(std::string_view host, std::string_view port) const {
  return !host.empty() && std::ranges::any_of(domains, [&](const std::string& domain) {
    const std::string_view only = port_of_pattern(domain);
    return matches_host(host, domain) && (only.empty() || only == port);
  });
}

}  // namespace plait::api
