// Takes the place of http.cpp and checksum.cpp in a build with PLAIT_HUB off.
#include "base/error.h"
#include "formats/hub/checksum.h"
#include "formats/hub/http.h"

namespace plait::formats::hub {
namespace {

[[noreturn]] void refuse_without_hub() {
  fail(
      "There is no such folder or file, and this build cannot download models: PLAIT_HUB was off.");
}

}  // namespace

HttpClient::HttpClient(Settings settings)
    : settings_(std::move(settings)), curl_(nullptr, nullptr) {
  refuse_without_hub();
}

// Nothing calls these without a client.
Response HttpClient::exchange(const Request& /*request*/) { refuse_without_hub(); }
std::optional<std::time_t> parse_http_date(const std::string& /*text*/) { refuse_without_hub(); }
std::string resolve_url(const std::string& /*base*/, const std::string& /*link*/) {
  refuse_without_hub();
}
bool has_checksum(const std::filesystem::path& /*path*/, std::string_view /*checksum*/) {
  refuse_without_hub();
}

}  // namespace plait::formats::hub
