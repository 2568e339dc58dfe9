// Large blocks of memory, straight from the operating system.
#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace plait {

// The memory is page-aligned and zeroed. A part becomes resident only when it is first touched.
class Arena {
 public:
  // Windows counts committed memory against a limit for the whole machine, touched or not.
  enum class Commit { at_once, on_demand };

  // The purpose names it in errors.
  Arena(std::int64_t bytes, std::string_view purpose, Commit when = Commit::at_once);
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Makes the first `bytes` usable, or throws. Only Commit::on_demand needs it.
  void commit(std::int64_t bytes);

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(start_);
  }

 private:
  std::string purpose_;
  std::int64_t bytes_;
  std::int64_t committed_ = 0;
  void* start_;
};

}  // namespace plait
