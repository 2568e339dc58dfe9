#include "api/service.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <limits>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "api/dispatcher.h"
#include "api/media/fetches.h"

namespace plait::api {
namespace {

// Running requests end whether or not anybody reads them, so room always comes. Retries take
// turns, since callers that all tried at once could each get part of the memory, for ever.
template <class Action>
auto once_there_is_room(bool may_wait, std::mutex& retry_mutex, const Action& action) {
  using std::chrono::milliseconds;
  constexpr milliseconds kFirstPause(5);
  for (milliseconds pause = kFirstPause;; pause = std::min(2 * pause, milliseconds(200))) {
    try {
      std::unique_lock turn(retry_mutex, std::defer_lock);
      if (pause > kFirstPause) turn.lock();
      return action();
    } catch (const MemoryShortage& shortage) {
      if (!may_wait || !shortage.is_temporary()) throw_as_error(shortage);
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace

void throw_as_error(const MemoryShortage& shortage) {
  if (shortage.is_temporary()) throw Overloaded(shortage.what());
  throw RequestError("", shortage.what());
}

// Holds an answer's chunks until they are read.
class ChunkQueue final : public Recipient {
 public:
  ChunkQueue(bool is_streamed, const AnswerOptions& options)
      : is_streamed_(is_streamed),
        holds_memory_(options.holds_memory),
        on_ready_(options.on_ready) {}

  Dispatcher::Ticket ticket;  // It is set before the answer is handed out.

  bool is_behind() const override {
    const std::lock_guard lock(mutex_);
    return unread_bytes_ > kMaxUnreadBytes;
  }

  void write(StreamEvents events) override {
    change([&] { add_events(events); });
  }

  void finish(TaskResult result) override {
    change([&] {
      if (!result.failure) is_streamed_ ? add_events(result.events) : add(std::move(result.body));
      failure_ = std::move(result.failure);
      shortage_ = std::move(result.shortage);
      usage_ = result.usage;
      if (holds_memory_) memory_ = std::move(result.memory);
      has_ended_ = true;
    });
  }

  void cancel() {
    change([&] { has_ended_ = true; });
    const std::lock_guard lock(mutex_);
    chunks_.clear();
    failure_.reset();
  }

  std::optional<std::string> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_ready(); });
    if (chunks_.empty()) {
      if (!failure_) return std::nullopt;
      if (shortage_) throw_as_error(*shortage_);
      if (failure_->field.empty()) throw Error(failure_->message);
      throw RequestError(failure_->field, failure_->message);
    }
    std::string chunk = std::move(chunks_.front());
    chunks_.pop_front();
    unread_bytes_ -= chunk.size();
    return chunk;
  }

  bool wait_for(std::chrono::milliseconds time) {
    std::unique_lock lock(mutex_);
    return is_ready() || changed_.wait_for(lock, time, [&] { return is_ready(); });
  }

  Usage usage() const {
    const std::lock_guard lock(mutex_);
    return usage_;
  }

 private:
  static constexpr size_t kMaxUnreadBytes = 64 << 10;

  bool is_ready() const { return has_ended_ || !chunks_.empty(); }

  template <class Action>
  void change(const Action& action) {
    {
      const std::lock_guard lock(mutex_);
      if (has_ended_) return;
      const bool was_ready = is_ready();
      action();
      if (was_ready || !is_ready()) return;
    }
    changed_.notify_all();
    if (on_ready_) on_ready_();
  }

  void add(std::string chunk) {
    unread_bytes_ += chunk.size();
    chunks_.push_back(std::move(chunk));
  }

  void add_events(StreamEvents& events) {
    for (StreamEvent& event : events) add(std::move(event.data));
  }

  MemoryCharge memory_;
  const bool is_streamed_;
  const bool holds_memory_;
  const std::function<void()> on_ready_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> chunks_;
  size_t unread_bytes_ = 0;
  bool has_ended_ = false;
  std::optional<Failure> failure_;
  std::optional<MemoryShortage> shortage_;
  Usage usage_;
};

// A service and its answers both own this, since the answers may outlive the service.
struct AnswerRegistry {
  std::mutex mutex;                        // Whoever holds it is the dispatcher's owner.
  std::unique_ptr<Dispatcher> dispatcher;  // It is null once the service has ended.
  std::unordered_set<ChunkQueue*> queues;  // Each answer has one here until it is cancelled.
};

Answer::Answer(std::shared_ptr<ChunkQueue> queue, std::shared_ptr<AnswerRegistry> registry)
    : queue_(std::move(queue)), registry_(std::move(registry)) {}

Answer::~Answer() { cancel(); }

std::optional<std::string> Answer::next() { return queue_->next(); }
bool Answer::wait_for(std::chrono::milliseconds time) { return queue_->wait_for(time); }
Usage Answer::usage() const { return queue_->usage(); }

void Answer::cancel() {
  queue_->cancel();
  const std::lock_guard lock(registry_->mutex);
  registry_->queues.erase(queue_.get());
  if (registry_->dispatcher) registry_->dispatcher->cancel(queue_->ticket);
}

Service::Service(Engine& engine, std::string model_name, MediaRules media)
    : Service(std::make_unique<engine::Runtime>(engine, std::move(model_name)), nullptr,
              std::move(media)) {}

Service::Service(engine::Runtime& runtime, MediaRules media)
    : Service(nullptr, &runtime, std::move(media)) {}

Service::Service(std::unique_ptr<engine::Runtime> owned, engine::Runtime* borrowed,
                 MediaRules media)
    : own_runtime_(std::move(owned)),
      runtime_(borrowed != nullptr ? *borrowed : *own_runtime_),
      media_(std::move(media)),
      registry_(std::make_shared<AnswerRegistry>()) {
  const auto post = [this](std::function<void()> delivery) {
    deliveries_.push([this, deliver = std::move(delivery)] {
      const std::lock_guard lock(registry_->mutex);
      if (registry_->dispatcher) deliver();
    });
  };
  registry_->dispatcher = std::make_unique<Dispatcher>(runtime_, Dispatcher::Hooks{.post = post});
}

Service::~Service() {
  std::unique_ptr<Dispatcher> dispatcher;  // Its destructor waits, so it runs after the unlock.
  const std::lock_guard lock(registry_->mutex);
  dispatcher = std::move(registry_->dispatcher);
  for (ChunkQueue* queue : registry_->queues) {
    queue->finish(
        {.failure = Failure{503, "The engine was closed before the answer was complete."}});
  }
}

std::unique_ptr<Answer> Service::start(Route route, std::string_view body,
                                       const AnswerOptions& options) {
  // No memory is held while it waits, so that two callers never wait for each other.
  const auto models = std::make_shared<ModelChoice>(runtime_);
  const std::shared_ptr<ChunkQueue> queue = models->once_ready([&] {
    return once_there_is_room(!options.holds_memory, retry_mutex_,
                              [&] { return try_start(route, body, options, *models); });
  });
  return std::unique_ptr<Answer>(new Answer(queue, registry_));
}

std::shared_ptr<ChunkQueue> Service::try_start(Route route, std::string_view body,
                                               const AnswerOptions& options, ModelChoice& models) {
  MemoryCharge working_memory(ledger(), MemoryUse::preparation);
  Fetches fetches(media_, ledger());
  const auto prepare = [&] {
    const WorkingMemory working(working_memory);
    return prepare_task(route, body,
                        {.models = models, .streaming = options.streaming, .fetches = &fetches});
  };
  const std::shared_ptr<Task> task = fetches.once_fetched(prepare, options.is_cancelled);
  fetches = {};  // The task is charged for the images from now on.
  if (options.is_in_order) task->set_client(std::numeric_limits<std::uint64_t>::max());
  working_memory.shrink_to(task->queued_bytes());
  auto started = std::make_shared<ChunkQueue>(task->is_streamed(), options);
  const std::lock_guard lock(registry_->mutex);
  started->ticket = registry_->dispatcher->start(task, started);
  registry_->queues.insert(started.get());
  return started;
}

}  // namespace plait::api
