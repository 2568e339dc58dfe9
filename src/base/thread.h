// What std::thread and thread_local do not do alike on every platform.
#pragma once
#include <functional>
#include <memory>

namespace plait {

// A thread with a stack as large as the main thread's. The parsers' limits on nesting count on
// that, and musl and macOS give other threads far less.
class Thread {
 public:
  Thread();
  explicit Thread(std::function<void()> body);  // Throws std::system_error if it cannot start.
  Thread(Thread&& other) noexcept;
  Thread& operator=(Thread&& other) noexcept;  // Joins the thread that it held.
  ~Thread();                                   // Joins.

  bool joinable() const { return state_ != nullptr; }
  void join();

 private:
  struct State;

  std::unique_ptr<State> state_;
};

// Calls `destroy` when the calling thread ends, unless the process ends with it.
void destroy_with_thread(void* object, void (*destroy)(void*));

// Use it for a thread_local that has a destructor, which MinGW runs on memory that it has freed.
template <class T>
T& thread_instance() {
  thread_local T* instance = nullptr;
  if (instance == nullptr) {
    instance = new T();
    destroy_with_thread(instance, [](void* object) { delete static_cast<T*>(object); });
  }
  return *instance;
}

}  // namespace plait
