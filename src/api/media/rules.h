// Where a request may have its images fetched from. By default that is nowhere.
#pragma once
#include <string>
#include <string_view>
#include <vector>

namespace plait::api {

struct MediaRules {
  std::vector<std::string> domains;  // See api/host_patterns.h. One with a port allows no other.
  std::string folder;

  void check() const;  // Throws UsageError.
  bool allows(std::string_view host, std::string_view port) const;
};

}  // namespace plait::api
