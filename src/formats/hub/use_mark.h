// Tells other processes, such as `plait rm`, that this one uses a model from the hub.
#pragma once
#include <memory>
#include <string>
#include <vector>

namespace plait::formats::hub {

// It is a locked file in the cache, so it ends with the process however that ends. If the cache is
// read-only, or the repository is empty, as that of a folder is, it does nothing.
class UseMark {
 public:
  explicit UseMark(const std::string& repository);
  UseMark(UseMark&& other) noexcept;
  ~UseMark();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

std::vector<int> processes_using(const std::string& repository);

}  // namespace plait::formats::hub
