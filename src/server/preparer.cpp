#include "server/preparer.h"

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/units.h"

namespace plait::server {
namespace {

constexpr size_t kTinyBodyBytes = 4 * kKiB;
constexpr size_t kSmallBodyBytes = 32 * kKiB;
constexpr size_t kMediumBodyBytes = 256 * kKiB;
constexpr size_t kMaxFetchingRequests = 256;

// Work is counted as WorkingMemory does. The constant part takes a few milliseconds, and the other
// is about three times what parsing, rendering and tokenizing need.
size_t usual_work_bytes(size_t body_bytes) { return 512 * kKiB + 128 * body_bytes; }

}  // namespace

struct Preparer::Preparation {
  enum class Outcome { done, too_costly, crowded_out, model_not_ready, fetches_pending, fetched };

  void run() {
    outcome = attempt();
    settle();
  }

  void fetch() {
    try {
      fetches.run([this] { return has_client_left.load(); });
      outcome = Outcome::fetched;
    } catch (const std::exception&) {
      keep_current_error();
      outcome = Outcome::done;
    }
    settle();
  }

  void settle() {
    if (outcome == Outcome::done) {
      std::exchange(request, {});  // Assigning would keep the strings' memory.
      request_memory.shrink_to(0);
      models.reset();  // A task has its own hold on the model, and its own charge for the images.
      fetches = {};
    }
    working_memory.shrink_to(continuation.bytes);
  }

  Outcome attempt() {
    try {
      const WorkingMemory working(working_memory, max_work_bytes);
      if (!has_client_left) continuation = work(request, *models, fetches);
    } catch (const api::ModelNotReady&) {
      return Outcome::model_not_ready;
    } catch (const api::FetchesPending&) {
      return Outcome::fetches_pending;
    } catch (const WorkLimitReached&) {
      return Outcome::too_costly;
    } catch (const MemoryShortage& shortage) {
      if (shortage.is_temporary() && !is_last_attempt) return Outcome::crowded_out;
      keep_current_error();
    } catch (const std::exception&) {
      keep_current_error();
    }
    return Outcome::done;
  }

  void keep_current_error() {
    continuation.run = [error = std::current_exception()](const std::shared_ptr<Call>& call) {
      call->reply_to_error(error);
    };
  }

  MemoryCharge request_memory;
  MemoryCharge working_memory;
  http::Request request;
  Work work;
  std::shared_ptr<api::ModelChoice> models;
  api::Fetches fetches;
  size_t max_work_bytes = 0;
  bool is_last_attempt = false;
  Outcome outcome = Outcome::done;
  Continuation continuation;
  std::atomic<bool> has_client_left = false;
};

// This ends the downloads, whose threads the map then joins.
Preparer::~Preparer() {
  for (const auto& entry : fetching_) entry.first->has_client_left = true;
}

void Preparer::start(Work work, http::Request request, std::shared_ptr<Call> call) {
  auto preparation = std::make_shared<Preparation>();
  preparation->request_memory = {runtime_.ledger(), MemoryUse::queue};
  preparation->request_memory.resize(request.header.memory_bytes() + request.body.size());
  preparation->working_memory = {runtime_.ledger(), MemoryUse::preparation};
  preparation->max_work_bytes = usual_work_bytes(request.body.size());
  WorkQueue& queue = queue_for(request.body.size());
  preparation->request = std::move(request);
  preparation->work = std::move(work);
  preparation->fetches = {media_, runtime_.ledger()};

  const std::weak_ptr<Preparation> weak = preparation;
  preparation->models = std::make_shared<api::ModelChoice>(runtime_, [this, weak] {
    server_.post([this, weak] {
      resume(weak.lock());
      after_wait_();
    });
  });

  call->exchange().on_disconnect([this, weak] {
    const auto abandoned = weak.lock();
    if (!abandoned) return;
    abandoned->has_client_left = true;
    if (const auto entry = parked_.extract(abandoned)) entry.mapped()->log_early_end();
  });
  enqueue(queue, std::move(preparation), std::move(call));
}

WorkQueue& Preparer::queue_for(size_t body_bytes) {
  if (body_bytes <= kTinyBodyBytes) return tiny_bodies_;
  if (body_bytes <= kSmallBodyBytes) return small_bodies_;
  return body_bytes <= kMediumBodyBytes ? medium_bodies_ : large_bodies_;
}

void Preparer::enqueue(WorkQueue& queue, std::shared_ptr<Preparation> preparation,
                       std::shared_ptr<Call> call) {
  preparation->is_last_attempt = &queue == &last_attempts_;
  if (preparation->is_last_attempt || &queue == &costly_bodies_) {
    preparation->max_work_bytes = SIZE_MAX;
  }
  // Both are moved along, so that the serving thread is the one to destroy them.
  queue.push(
      [this, &queue, preparation = std::move(preparation), call = std::move(call)]() mutable {
        run_in(queue, *preparation);
        server_.post([this, prepared = std::move(preparation), waiting = std::move(call)] {
          follow_up(prepared, waiting);
        });
      });
}

// A last attempt runs beside no large or costly one, so that it has the memory if it ever could.
void Preparer::run_in(const WorkQueue& queue, Preparation& preparation) {
  std::unique_lock alone(heavy_work_, std::defer_lock);
  std::shared_lock together(heavy_work_, std::defer_lock);
  if (preparation.is_last_attempt || &queue == &large_bodies_ || &queue == &costly_bodies_) {
    const std::lock_guard turn(turnstile_);
    preparation.is_last_attempt ? alone.lock() : together.lock();
  }
  preparation.run();
}

// Requests that were read at once and left each other no memory are read again one at a time.
void Preparer::follow_up(const std::shared_ptr<Preparation>& preparation,
                         const std::shared_ptr<Call>& call) {
  using Outcome = Preparation::Outcome;
  if (preparation->has_client_left) return call->log_early_end();
  if (preparation->outcome == Outcome::model_not_ready) {
    parked_.emplace(preparation, call);
    if (!preparation->models->is_waiting()) resume(preparation);
    return;
  }
  if (preparation->outcome == Outcome::too_costly)
    return enqueue(costly_bodies_, preparation, call);
  if (preparation->outcome == Outcome::crowded_out)
    return enqueue(last_attempts_, preparation, call);
  if (preparation->outcome == Outcome::fetched)
    return enqueue(queue_for(preparation->request.body.size()), preparation, call);
  try {
    if (preparation->outcome == Outcome::fetches_pending) return start_fetching(preparation, call);
    preparation->continuation.run(call);
  } catch (const std::exception&) {
    call->reply_to_error(std::current_exception());
  }
}

void Preparer::resume(const std::shared_ptr<Preparation>& preparation) {
  if (const auto entry = parked_.extract(preparation)) {
    enqueue(queue_for(preparation->request.body.size()), preparation, entry.mapped());
  }
}

// The map holds both the preparation and the call, so that the serving thread destroys them.
void Preparer::start_fetching(const std::shared_ptr<Preparation>& preparation,
                              const std::shared_ptr<Call>& call) {
  if (fetching_.size() >= kMaxFetchingRequests) {
    throw MemoryShortage("Too many requests are waiting for their images. Try again shortly.",
                         /*is_temporary=*/true);
  }
  Thread thread([this, fetcher = preparation.get(), weak = std::weak_ptr(preparation)] {
    fetcher->fetch();
    server_.post([this, weak] {
      const auto entry = fetching_.extract(weak.lock());
      follow_up(entry.key(), entry.mapped().call);
    });
  });
  fetching_.emplace(preparation, Fetching{call, std::move(thread)});
}

}  // namespace plait::server
