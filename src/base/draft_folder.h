// A folder that appears whole or not at all.
#pragma once
#include <filesystem>

namespace plait {

// It is filled under another name, TARGET.plait-incomplete, by one process at a time. What a killed
// process left there is cleared by the next.
class DraftFolder {
 public:
  explicit DraftFolder(const std::filesystem::path& target);  // Waits for its turn.
  ~DraftFolder();                                             // Removes it, unless published.
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Throws if publish() could not work: the target must be absent, or an empty folder.
  void check_target() const;
  void publish();

 private:
  bool take_turn();

  std::filesystem::path target_;
  std::filesystem::path path_;
  int descriptor_ = -1;  // Holds the lock.
  bool published_ = false;
};

}  // namespace plait
