// Large blocks of memory, straight from the operating system.
#pragma once
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace plait {

// The memory is page-aligned and zeroed. A part becomes resident only when it is first touched.
class Arena {
 public:
  Arena(std::int64_t bytes, std::string_view purpose);  // The purpose names it in errors.
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(start_);
  }

 private:
  void* start_;
  size_t bytes_;
};

}  // namespace plait
