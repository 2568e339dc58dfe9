// A library that is opened at run time, so that the program also starts where it is missing.
#pragma once
#include <span>
#include <string>

namespace plait {

// It is never unloaded, because drivers start threads that outlive their last user.
class SharedLibrary {
 public:
  // Opens the first of `names` that it can. If none does, an Error says why the first did not.
  explicit SharedLibrary(std::span<const std::string> names);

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
