// The helpers of http.h that read header fields.
#include <boost/asio/ip/address.hpp>

#include "base/ascii.h"
#include "server/http.h"

namespace plait::server::http {

bool is_local_address(std::string_view text) {
  namespace ip = boost::asio::ip;
  boost::system::error_code error;
  ip::address address = ip::make_address(std::string(text), error);
  if (error) return false;
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    address = ip::make_address_v4(ip::v4_mapped, address.to_v6());
  }
  return address.is_loopback() || address.is_unspecified();
}

std::string_view RequestHeader::field(std::string_view name) const {
  for (const auto& [given, value] : fields) {
    if (equal_ignoring_case(given, name)) return value;
  }
  return {};
}

size_t RequestHeader::memory_bytes() const {
  size_t bytes = method.size() + path.size() + query.size();
  bytes += fields.capacity() * sizeof(Headers::value_type);
  for (const auto& [name, value] : fields) bytes += name.capacity() + value.capacity();
  return bytes;
}

}  // namespace plait::server::http
