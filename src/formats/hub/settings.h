// The environment variables that huggingface_hub obeys, and the one that plait adds.
#pragma once
#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace plait::formats::hub {

// A string is empty if its variable is not set.
struct Settings {
  static Settings from_environment();

  std::filesystem::path cache;
  std::string endpoint;  // It has no final slash, and no login, so that messages may quote it.
  std::string login;     // "user:password@", from HF_ENDPOINT.
  std::string token;
  std::string user_agent;
  bool offline = false;
  bool is_in_offline_scope = false;  // That, and no variable, is then why it is offline.
  bool shows_progress = true;
  bool uses_symlinks = true;
  // How long the server may be silent during a download, and when it is asked about a file.
  std::chrono::seconds download_timeout{30};
  std::chrono::seconds metadata_timeout{30};
};

// While it lasts, the settings that this thread reads are offline, whatever the variables say.
class OfflineScope {
 public:
  explicit OfflineScope(bool applies);
  ~OfflineScope();
  OfflineScope(const OfflineScope&) = delete;
  OfflineScope& operator=(const OfflineScope&) = delete;

 private:
  bool was_in_scope_;
};

std::string endpoint_from_environment();  // Settings::endpoint, unchecked.

// The folder where plait keeps converted copies of downloaded models, unless that is turned off.
std::optional<std::filesystem::path> plait_cache();

}  // namespace plait::formats::hub
