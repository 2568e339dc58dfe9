#include "formats/hub/settings.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/platform.h"
#include "base/process.h"

namespace plait::formats::hub {
namespace fs = std::filesystem;
namespace {

thread_local bool thread_is_offline = false;

// Gives the first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, std::string fallback = {}) {
  for (const char* name : names) {
    if (auto value = environment_variable(name); value && !value->empty()) return *value;
  }
  return fallback;
}

// A unit file or a Dockerfile leaves ~ and $NAME in a value, so huggingface_hub expands them.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string path = variable(names);
  return path.empty() ? fallback : fs::path(expand_path(path));
}

fs::path user_caches() { return path_variable({"XDG_CACHE_HOME"}, expand_path("~/.cache")); }

bool flag_variable(std::initializer_list<const char*> names) {
  std::string value = variable(names);
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::chrono::seconds seconds_variable(const char* name, std::chrono::seconds fallback) {
  constexpr long long kMaxSeconds = 24LL * 60 * 60;
  const std::string text = variable({name}, "0");
  char* end = nullptr;
  const long long seconds = std::strtoll(text.c_str(), &end, 10);
  if (end == text.c_str() || seconds < 0) {
    fail("{} is \"{}\", but must be a number of seconds.", name, text);
  }
  return seconds == 0 ? fallback : std::chrono::seconds(std::min(seconds, kMaxSeconds));
}

struct Endpoint {
  std::string url;
  std::string login;
};

Endpoint read_endpoint() {
  Endpoint endpoint{variable({"HF_ENDPOINT"}, "https://huggingface.co")};
  std::string& url = endpoint.url;
  const size_t scheme_end = url.find("://");
  const size_t start = scheme_end == url.npos ? 0 : scheme_end + 3;
  if (const size_t mark = url.rfind('@', url.find('/', start)); mark != url.npos && mark >= start) {
    endpoint.login = url.substr(start, mark + 1 - start);
    url.erase(start, endpoint.login.size());
  }
  while (url.ends_with('/')) url.pop_back();
  return endpoint;
}

// No line end may get into an HTTP header.
std::string without_blanks(std::string text) {
  std::erase_if(text, [](unsigned char c) { return c <= ' '; });
  return text;
}

std::string read_token(const fs::path& home) {
  if (flag_variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path path = path_variable({"HF_TOKEN_PATH"}, home / "token");
  std::error_code ignored;
  if (token.empty() && fs::is_regular_file(path, ignored)) token = read_text_file(path);
  return without_blanks(token);
}

}  // namespace

Settings Settings::from_environment() {
  const fs::path home = path_variable({"HF_HOME"}, user_caches() / "huggingface");
  const Endpoint hub = read_endpoint();
  if (!hub.url.starts_with("https://") && !hub.url.starts_with("http://")) {
    fail("HF_ENDPOINT is \"{}\", but must start with https:// or http://.", hub.url);
  }
  const std::string origin = without_blanks(variable({"HF_HUB_USER_AGENT_ORIGIN"}));
  Settings settings{.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
                    .endpoint = hub.url,
                    .login = hub.login,
                    // Both need the Authorization header, and huggingface_hub sends the login.
                    .token = hub.login.empty() ? read_token(home) : "",
                    .user_agent = origin.empty() ? "plait" : "plait; origin/" + origin,
                    .offline = flag_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}),
                    .shows_progress = !flag_variable({"HF_HUB_DISABLE_PROGRESS_BARS"}),
                    .uses_symlinks = !flag_variable({"HF_HUB_DISABLE_SYMLINKS"})};
  settings.is_in_offline_scope = thread_is_offline;
  settings.offline |= thread_is_offline;
  settings.download_timeout =
      seconds_variable("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout);
  settings.metadata_timeout = seconds_variable("HF_HUB_ETAG_TIMEOUT", settings.download_timeout);
  return settings;
}

OfflineScope::OfflineScope(bool applies)
    : was_in_scope_(std::exchange(thread_is_offline, thread_is_offline || applies)) {}

OfflineScope::~OfflineScope() { thread_is_offline = was_in_scope_; }

std::string endpoint_from_environment() { return read_endpoint().url; }

std::optional<fs::path> plait_cache() {
  if (!kCanWriteFiles) return std::nullopt;
  const fs::path folder = path_variable({"PLAIT_CACHE"}, user_caches() / "plait");
  return folder == "off" ? std::nullopt : std::optional(folder);
}

}  // namespace plait::formats::hub
