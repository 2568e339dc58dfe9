// The environment variables that Hugging Face's own tools obey.
#pragma once
#include <chrono>
#include <filesystem>
#include <string>

namespace plait::formats::hub {

struct Settings {
  static Settings from_environment();

  std::filesystem::path cache;
  std::string endpoint;  // With no slash at the end.
  std::string token;     // Empty for none, as are the next two.
  std::string ca_file;
  std::string ca_folder;
  bool offline = false;
  std::chrono::seconds stall_timeout{30};
};

}  // namespace plait::formats::hub
