// A library that is opened at run time, so that the program also starts where it is missing.
#pragma once
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

enum class SystemLibrary { vulkan, cuda, nvml };
std::vector<std::string> file_names_of(SystemLibrary library);  // The most usual is first.

std::string library_file_name(std::string_view name);  // "plait" gives "libplait.so" on Linux.

// It is never unloaded, because drivers start threads that outlive their last user.
class SharedLibrary {
 public:
  // Opens the first of `names` that it can. If none does, an Error says why the first did not.
  explicit SharedLibrary(std::span<const std::string> names);
  explicit SharedLibrary(SystemLibrary library) : SharedLibrary(file_names_of(library)) {}

  // Sets `function` to the one called `name`, or throws.
  template <class Function>
  void bind(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(find(name));
  }

 private:
  void* find(const char* name) const;

  std::string name_;
  void* handle_ = nullptr;
};

}  // namespace plait
