// MinGW has pthreads too.
#include "base/thread.h"

#include <pthread.h>

#include <system_error>
#include <utility>
#include <vector>

#include "base/units.h"

namespace plait {

struct Thread::State {
  ~State() {
    if (has_started) ::pthread_join(id, nullptr);
  }

  std::function<void()> body;
  pthread_t id{};
  bool has_started = false;
};

Thread::Thread() = default;
Thread::Thread(Thread&& other) noexcept = default;
Thread& Thread::operator=(Thread&& other) noexcept = default;
Thread::~Thread() = default;

Thread::Thread(std::function<void()> body) : state_(std::make_unique<State>()) {
  state_->body = std::move(body);
  pthread_attr_t settings;
  ::pthread_attr_init(&settings);
  size_t usual_bytes = 0;
  ::pthread_attr_getstacksize(&settings, &usual_bytes);
  // glibc follows `ulimit -s`, as the memory plan expects. On Windows 0 means the executable's
  // size.
  if (usual_bytes > 0 && usual_bytes < kMiB) ::pthread_attr_setstacksize(&settings, 8 * kMiB);
  const auto run = [](void* state) noexcept -> void* {
    static_cast<State*>(state)->body();
    return nullptr;
  };
  const int error = ::pthread_create(&state_->id, &settings, run, state_.get());
  ::pthread_attr_destroy(&settings);
  if (error != 0) throw std::system_error(error, std::generic_category());
  state_->has_started = true;
}

void Thread::join() { state_.reset(); }

void destroy_with_thread(void* object, void (*destroy)(void*)) {
  using Objects = std::vector<std::unique_ptr<void, void (*)(void*)>>;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    ::pthread_key_create(&made, [](void* objects) { delete static_cast<Objects*>(objects); });
    return made;
  }();
  if (::pthread_getspecific(key) == nullptr) ::pthread_setspecific(key, new Objects);
  static_cast<Objects*>(::pthread_getspecific(key))->emplace_back(object, destroy);
}

}  // namespace plait
