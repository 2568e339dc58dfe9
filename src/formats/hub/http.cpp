#include "formats/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>

#include "base/certificates.h"
#include "base/error.h"
#include "base/strings.h"
#include "formats/hub/retry.h"

namespace plait::formats::hub {
namespace {

constexpr long kConnectSeconds = 10;

struct Transfer {
  const Request& request;
  Response response;
  std::exception_ptr exception;  // It cannot pass through libcurl.
  bool skipped_body = false;
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* context) {
  Response& response = static_cast<Transfer*>(context)->response;
  const std::string line(data, size);
  if (line.starts_with("HTTP/")) {
    // A proxy's reply, or an interim one, may have come first.
    response = {static_cast<int>(std::strtol(line.c_str() + line.find(' ') + 1, nullptr, 10))};
  } else if (const size_t colon = line.find(':'); colon != line.npos) {
    std::string name = line.substr(0, colon);
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    response.headers[name] = trim(std::string_view(line).substr(colon + 1));
  }
  constexpr size_t kMaxHeaders = 256;
  return response.headers.size() <= kMaxHeaders ? size : 0;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  Transfer& transfer = *static_cast<Transfer*>(context);
  transfer.skipped_body = !transfer.response.succeeded();
  if (transfer.skipped_body) return 0;
  try {
    transfer.request.sink(transfer.response, {data, size});
    return size;
  } catch (...) {
    transfer.exception = std::current_exception();
    return 0;
  }
}

// Gives the scheme, host and port as they are written.
std::string_view origin_of(std::string_view url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

}  // namespace

HttpClient::HttpClient(Settings settings)
    : settings_(std::move(settings)), curl_(nullptr, curl_easy_cleanup) {}

Response HttpClient::exchange(const Request& request) {
  static const bool started = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
  if (started && !curl_) curl_.reset(curl_easy_init());
  if (!curl_) fail("Cannot download: libcurl failed to start.");
  curl_easy_reset(curl_.get());
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(curl_.get(), option, value);
  };

  Transfer transfer{request};
  std::array<char, CURL_ERROR_SIZE> reason{};
  const long stall_seconds = request.stall_timeout.count();
  const bool is_to_hub = origin_of(request.url) == origin_of(settings_.endpoint);
  std::string url = request.url;
  if (is_to_hub) url.insert(url.find("://") + 3, settings_.login);
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_USERAGENT, settings_.user_agent.c_str());
  set(CURLOPT_NOBODY, request.sink ? 0L : 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  // Windows would refuse a certificate whose revocation list is out of reach, as a proxy's often
  // is.
  set(CURLOPT_SSL_OPTIONS, long{CURLSSLOPT_REVOKE_BEST_EFFORT});
  set(CURLOPT_CONNECTTIMEOUT, std::min(kConnectSeconds, stall_seconds));
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, stall_seconds);
  set(CURLOPT_BUFFERSIZE, 512L * 1024);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &transfer);
  if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  const auto trusted = trusted_certificates(curl_version_info(CURLVERSION_NOW)->ssl_version);
  if (!trusted.file.empty()) set(CURLOPT_CAINFO, trusted.file.c_str());
  if (!trusted.folder.empty()) set(CURLOPT_CAPATH, trusted.folder.c_str());
  if (is_to_hub && !settings_.token.empty() && !request.is_anonymous) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl_.get());
  curl_easy_reset(curl_.get());  // The options point into this frame.
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  if (code != CURLE_OK && !transfer.skipped_body) {
    throw NetworkError(
        std::string(trim(reason[0] != 0 ? reason.data() : curl_easy_strerror(code))));
  }
  Response& response = transfer.response;
  const bool is_server_fault = response.status >= 500 && response.status != 501;
  if (is_server_fault || response.status == 408 || response.status == 429) {
    const auto wait = requested_wait(response);
    NetworkError busy(
        fmt::format("the server answered with status {}{}", response.status,
                    wait ? fmt::format(" and asked for a wait of {} s", wait->count()) : ""));
    busy.status = response.status;
    busy.requested_wait = wait;
    throw busy;
  }
  if (response.status / 100 == 3) {
    response.redirect = resolve_url(request.url, response.header("location"));
  }
  return std::move(response);
}

std::optional<std::time_t> parse_http_date(const std::string& text) {
  const std::time_t time = curl_getdate(text.c_str(), nullptr);
  return time < 0 ? std::nullopt : std::optional(time);
}

std::string resolve_url(const std::string& base, const std::string& link) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(), curl_url_cleanup);
  char* text = nullptr;
  if (curl_url_set(url.get(), CURLUPART_URL, base.c_str(), 0) == CURLUE_OK &&
      curl_url_set(url.get(), CURLUPART_URL, link.c_str(), 0) == CURLUE_OK) {
    curl_url_get(url.get(), CURLUPART_URL, &text, 0);
  }
  std::string result = text ? text : "";
  curl_free(text);
  if (!result.starts_with("https://") && !result.starts_with("http://")) {
    fail("{} points to something that is not a web address.", origin_of(base));
  }
  return result;
}

}  // namespace plait::formats::hub
