// It shares nothing with the hub's client, and so has no token, cookie or login to send.
#include <curl/curl.h>

#include <algorithm>
#include <exception>
#include <memory>
#include <optional>

#include "api/field.h"
#include "api/host_patterns.h"
#include "api/media/sources.h"
#include "base/certificates.h"
#include "base/error.h"

namespace plait::api {
namespace {

constexpr int kMaxRedirects = 5;
constexpr size_t kMaxUrlBytes = 16 << 10;
constexpr size_t kMaxPageBytes = 1 << 20;

using ParsedUrl = std::unique_ptr<CURLU, void (*)(CURLU*)>;

std::optional<std::string> part_of(const ParsedUrl& url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return std::nullopt;
  std::string copy = text;
  curl_free(text);
  return copy;
}

// The transfer is given what was checked, so no second parser can find another host in the text.
ParsedUrl allowed_url(std::string_view text, const MediaRules& rules, std::string_view subject) {
  if (text.size() > kMaxUrlBytes) fail("{} has over {} characters", subject, kMaxUrlBytes);
  std::string escaped;
  for (const char sign : text) escaped += sign == ' ' ? "%20" : std::string(1, sign);
  ParsedUrl url(curl_url(), curl_url_cleanup);
  const bool is_valid = escaped.find('\0') == escaped.npos &&
                        curl_url_set(url.get(), CURLUPART_URL, escaped.c_str(), 0) == CURLUE_OK;
  const auto scheme = part_of(url, CURLUPART_SCHEME);
  if (!is_valid || (scheme != "http" && scheme != "https")) {
    fail("{} is no valid http or https URL, and --allowed-media-domains allows no other", subject);
  }
  const std::string host = part_of(url, CURLUPART_HOST).value_or("");
  const std::string port = part_of(url, CURLUPART_PORT).value_or("");
  if (!rules.allows(host_of(host), port)) {
    fail("{} has the host {}, which --allowed-media-domains does not list. Send a data URL",
         subject, excerpt(host + ':' + port));
  }
  if (part_of(url, CURLUPART_USER) || part_of(url, CURLUPART_PASSWORD)) {
    fail("{} has a login before its host, which --allowed-media-domains never allows", subject);
  }
  return url;
}

struct MediaTransfer {
  const FetchSink& sink;
  CURL* curl;
  bool has_begun = false;
  size_t skipped_bytes = 0;
  std::exception_ptr exception = {};  // It cannot pass through libcurl.

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }
};

size_t on_media_bytes(char* data, size_t /*one*/, size_t size, void* context) {
  auto& transfer = *static_cast<MediaTransfer*>(context);
  // libcurl gives a redirect's link only once its page has been read.
  if (transfer.status() != 200) return (transfer.skipped_bytes += size) > kMaxPageBytes ? 0 : size;
  try {
    curl_off_t length = -1;
    curl_easy_getinfo(transfer.curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (!transfer.has_begun && length > 0) {
      transfer.sink.expect(static_cast<size_t>(std::min<curl_off_t>(length, INT32_MAX)));
    }
    transfer.has_begun = true;
    transfer.sink.add({data, size});
    return size;
  } catch (...) {
    transfer.exception = std::current_exception();
    return 0;
  }
}

int on_media_progress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<MediaTransfer*>(context)->sink.is_cancelled() ? 1 : 0;
}

// Gives the link of a redirect, or nothing once the sink has the body.
std::optional<std::string> get_once(const ParsedUrl& url, std::chrono::milliseconds time,
                                    const FetchSink& sink) {
  static const bool started = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(started ? curl_easy_init() : nullptr,
                                                    curl_easy_cleanup);
  if (!curl) fail("libcurl failed to start");
  MediaTransfer transfer{sink, curl.get()};
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(curl.get(), option, value);
  };
  set(CURLOPT_CURLU, url.get());
  set(CURLOPT_USERAGENT, "plait/" PLAIT_VERSION);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS, std::max(static_cast<long>(time.count()), 1L));
  set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
  set(CURLOPT_WRITEFUNCTION, on_media_bytes);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, on_media_progress);
  set(CURLOPT_XFERINFODATA, &transfer);
  const auto trusted = trusted_certificates(curl_version_info(CURLVERSION_NOW)->ssl_version);
  if (!trusted.file.empty()) set(CURLOPT_CAINFO, trusted.file.c_str());
  if (!trusted.folder.empty()) set(CURLOPT_CAPATH, trusted.folder.c_str());

  const CURLcode code = curl_easy_perform(curl.get());
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (code == CURLE_OPERATION_TIMEDOUT) fail("the download took too long");
  // A long page that is not the image is cut off, which counts as an error in writing it.
  if (code != CURLE_OK && code != CURLE_WRITE_ERROR) {
    fail("the download failed: {}", curl_easy_strerror(code));
  }
  if (transfer.status() == 200) return std::nullopt;
  const char* link = nullptr;
  curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &link);
  if (link == nullptr) fail("its host answered with status {}", transfer.status());
  return link;
}

}  // namespace

void check_web_url(const std::string& url, const MediaRules& rules) {
  allowed_url(url, rules, "its URL");
}

void download(const std::string& url, const MediaRules& rules, std::chrono::milliseconds time,
              const FetchSink& sink) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  ParsedUrl next = allowed_url(url, rules, "its URL");
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    const std::optional<std::string> link = get_once(next, time, sink);
    if (!link) return;
    next = allowed_url(*link, rules, "a redirect from its URL");
    time =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
  }
  fail("its URL redirects more than {} times", kMaxRedirects);
}

}  // namespace plait::api
