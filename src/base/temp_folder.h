// Folders that are filled for a while: one that appears whole or not at all, and one for scratch.
#pragma once
#include <filesystem>
#include <string_view>

#include "base/file.h"

namespace plait {

// Removes a file, or what it can of a folder, and says whether all is gone. GCC's remove_all()
// never returns on Windows if one of the files is open.
bool remove_tree(const std::filesystem::path& path);

// The folder is filled under a temp name, TARGET.plait-incomplete, by one process at a time, and is
// then renamed. Each process clears what a killed one left there.
class TempFolder {
 public:
  explicit TempFolder(const std::filesystem::path& target);  // Waits for any other writer.
  ~TempFolder();                                             // Removes it unless published.
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Throws if publish() could not work: the target must be absent, or an empty folder.
  void check_target() const;
  void publish();

 private:
  std::filesystem::path target_;
  std::filesystem::path path_;
  Descriptor lock_ = kNoDescriptor;
  bool published_ = false;
};

// A private folder in the system's temporary one. Its files stay readable while they are open.
class ScratchFolder {
 public:
  // An error starts with `purpose`, and says to set `variables`.
  ScratchFolder(std::string_view purpose, std::string_view variables);
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace plait
