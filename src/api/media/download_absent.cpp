// Takes the place of download.cpp in a build with PLAIT_HUB off.
#include "api/media/sources.h"
#include "base/error.h"

namespace plait::api {

void check_web_url(const std::string& /*url*/, const MediaRules& /*rules*/) {
  fail("this build fetches no URL, since PLAIT_HUB was off. Send a data URL");
}

void download(const std::string& url, const MediaRules& rules, std::chrono::milliseconds /*time*/,
              const FetchSink& /*sink*/) {
  check_web_url(url, rules);
}

}  // namespace plait::api
