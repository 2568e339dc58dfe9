#include "server/preparer.h"

#include <atomic>
#include <utility>

#include "base/units.h"

namespace plait::server {
namespace {

constexpr size_t kSmallBodyBytes = 256 * kKiB;

struct Preparation {
  void run() {
    try {
      const WorkingMemory working(working_memory);
      if (!has_client_left) continuation = work(request);
    } catch (const std::exception&) {
      continuation.run = [error = std::current_exception()](const std::shared_ptr<Call>& call) {
        call->reply_to_error(error);
      };
    }
    std::exchange(request, {});  // Assigning would keep the strings' memory.
    request_memory.shrink_to(0);
    working_memory.shrink_to(continuation.bytes);
  }

  void resume(const std::shared_ptr<Call>& call) const {
    if (has_client_left) return call->log_early_end();
    try {
      continuation.run(call);
    } catch (const std::exception&) {
      call->reply_to_error(std::current_exception());
    }
  }

  MemoryCharge request_memory;
  MemoryCharge working_memory;
  http::Request request;
  Preparer::Work work;
  Preparer::Continuation continuation;
  std::atomic<bool> has_client_left = false;
};

}  // namespace

void Preparer::start(Work work, http::Request request, std::shared_ptr<Call> call) {
  auto preparation = std::make_shared<Preparation>();
  preparation->request_memory = {ledger_, MemoryUse::queue};
  preparation->request_memory.resize(request.header.memory_bytes() + request.body.size());
  preparation->working_memory = {ledger_, MemoryUse::preparation};
  WorkQueue& queue = request.body.size() <= kSmallBodyBytes ? small_bodies_ : large_bodies_;
  preparation->request = std::move(request);
  preparation->work = std::move(work);

  call->exchange().on_disconnect([weak = std::weak_ptr(preparation)] {
    if (const auto abandoned = weak.lock()) abandoned->has_client_left = true;
  });
  // Both are moved along, so that the serving thread is the one to destroy them.
  queue.push([this, preparation = std::move(preparation), call = std::move(call)]() mutable {
    preparation->run();
    server_.post([prepared = std::move(preparation), waiting = std::move(call)] {
      prepared->resume(waiting);
    });
  });
}

}  // namespace plait::server
