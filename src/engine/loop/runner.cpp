#include "engine/loop/runner.h"

namespace plait::engine {

Runner::Runner(Engine& engine, Sink sink) : engine_(engine), sink_(std::move(sink)) {
  if (sink_) thread_ = Thread([this] { run(); });
}

Runner::~Runner() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void Runner::add_request(Request request) {
  engine_.add_request(std::move(request));
  wake();
}

void Runner::add_embedding_request(EmbeddingRequest request) {
  engine_.add_embedding_request(std::move(request));
  wake();
}

void Runner::wake() {
  // Taking the lock keeps the call from falling between the thread's last look and its sleep.
  const std::lock_guard lock(mutex_);
  woken_.notify_one();
}

// The thread is awake for as long as there is anything to abort.
void Runner::abort_request(RequestId id) { engine_.abort_request(id); }

void Runner::run() {
  while (true) {
    {
      std::unique_lock lock(mutex_);
      woken_.wait(lock, [&] { return stopping_ || engine_.has_work(); });
      if (stopping_) return;
    }
    std::vector<RequestOutput> outputs = engine_.step();
    if (!outputs.empty()) sink_(std::move(outputs));
  }
}

}  // namespace plait::engine
