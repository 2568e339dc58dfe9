#include "openai/service.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <limits>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "engine/plan/request_memory.h"
#include "openai/dispatcher.h"

namespace plait::openai {
namespace {

// Running requests end whether or not anybody reads them, so room always comes.
template <class Action>
auto once_there_is_room(bool may_wait, const Action& action) {
  using std::chrono::milliseconds;
  for (milliseconds pause(5);; pause = std::min(2 * pause, milliseconds(200))) {
    try {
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

// Holds an answer's pieces until they are read.
class Mailbox final : public Recipient {
 public:
  Mailbox(bool is_streamed, const AnswerOptions& options)
      : is_streamed_(is_streamed),
        holds_memory_(options.holds_memory),
        on_ready_(options.on_ready) {}

  Dispatcher::Ticket ticket;  // Set before the answer is handed out.

  bool is_behind() const override {
    const std::lock_guard lock(mutex_);
    return unread_bytes_ > kMaxUnreadBytes;
  }

  void write(std::string_view events) override {
    change([&] { add_events(events); });
  }

  void finish(Ending ending) override {
    change([&] {
      if (ending.error.empty())
        is_streamed_ ? add_events(ending.text) : add(std::move(ending.text));
      error_ = std::move(ending.error);
      error_field_ = std::move(ending.error_field);
      shortage_ = std::move(ending.shortage);
      usage_ = ending.usage;
      if (holds_memory_) memory_ = std::move(ending.memory);
      has_ended_ = true;
    });
  }

  void cancel() {
    change([&] { has_ended_ = true; });
    const std::lock_guard lock(mutex_);
    pieces_.clear();
    error_.clear();
  }

  std::optional<std::string> next() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_ready(); });
    if (pieces_.empty()) {
      if (error_.empty()) return std::nullopt;
      if (shortage_) throw_as_error(*shortage_);
      if (error_field_.empty()) throw Error(error_);
      throw RequestError(error_field_, error_);
    }
    std::string piece = std::move(pieces_.front());
    pieces_.pop_front();
    unread_bytes_ -= piece.size();
    return piece;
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

  bool is_ready() const { return has_ended_ || !pieces_.empty(); }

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

  void add(std::string piece) {
    unread_bytes_ += piece.size();
    pieces_.push_back(std::move(piece));
  }

  void add_events(std::string_view events) {
    constexpr std::string_view kStart = "data: ";
    constexpr std::string_view kEnd = "\n\n";
    for (size_t end = events.find(kEnd); end != std::string_view::npos; end = events.find(kEnd)) {
      const std::string_view data = events.substr(kStart.size(), end - kStart.size());
      if (data != "[DONE]") add(std::string(data));
      events.remove_prefix(end + kEnd.size());
    }
  }

  MemoryCharge memory_;
  const bool is_streamed_;
  const bool holds_memory_;
  const std::function<void()> on_ready_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> pieces_;
  size_t unread_bytes_ = 0;
  bool has_ended_ = false;
  std::string error_;
  std::string error_field_;
  std::optional<MemoryShortage> shortage_;
  Usage usage_;
};

// What a service shares with its answers, which may outlive it.
struct Switchboard {
  std::mutex mutex;                        // Whoever holds it is the dispatcher's owner.
  std::unique_ptr<Dispatcher> dispatcher;  // Null once the service has ended.
  std::unordered_set<Mailbox*> mailboxes;  // Of the answers that are not cancelled.
};

Answer::Answer(std::shared_ptr<Mailbox> mailbox, std::shared_ptr<Switchboard> switchboard)
    : mailbox_(std::move(mailbox)), switchboard_(std::move(switchboard)) {}

Answer::~Answer() { cancel(); }

std::optional<std::string> Answer::next() { return mailbox_->next(); }
bool Answer::wait_for(std::chrono::milliseconds time) { return mailbox_->wait_for(time); }
Usage Answer::usage() const { return mailbox_->usage(); }

void Answer::cancel() {
  mailbox_->cancel();
  const std::lock_guard lock(switchboard_->mutex);
  switchboard_->mailboxes.erase(mailbox_.get());
  if (switchboard_->dispatcher) switchboard_->dispatcher->cancel(mailbox_->ticket);
}

Service::Service(Engine& engine, std::string model_name)
    : served_(engine, std::move(model_name)),
      ledger_(
          std::make_shared<MemoryLedger>(engine::request_memory_capacity(engine.memory_plan()))),
      switchboard_(std::make_shared<Switchboard>()) {
  const auto post = [this](std::function<void()> delivery) {
    deliveries_.push([this, deliver = std::move(delivery)] {
      const std::lock_guard lock(switchboard_->mutex);
      if (switchboard_->dispatcher) deliver();
    });
  };
  switchboard_->dispatcher =
      std::make_unique<Dispatcher>(engine, ledger_, Dispatcher::Hooks{.post = post});
}

Service::~Service() {
  std::unique_ptr<Dispatcher> dispatcher;  // Destroyed once the lock is free, since that waits.
  const std::lock_guard lock(switchboard_->mutex);
  dispatcher = std::move(switchboard_->dispatcher);
  for (Mailbox* mailbox : switchboard_->mailboxes) {
    mailbox->finish({.error = "The engine was closed before the answer was complete."});
  }
}

std::unique_ptr<Answer> Service::start(Route route, std::string_view body,
                                       const AnswerOptions& options) {
  // Nothing is held while it waits, so that two callers never wait for each other.
  const std::shared_ptr<Mailbox> mailbox = once_there_is_room(!options.holds_memory, [&] {
    MemoryCharge working_memory(ledger_, MemoryUse::preparation);
    const WorkingMemory working(working_memory);
    const std::shared_ptr<Task> task = prepare_task(route, body, served_, options.streaming);
    if (options.is_in_order) task->set_client(std::numeric_limits<std::uint64_t>::max());
    working_memory.shrink_to(task->queued_bytes());
    auto started = std::make_shared<Mailbox>(task->is_streamed(), options);
    const std::lock_guard lock(switchboard_->mutex);
    started->ticket = switchboard_->dispatcher->start(task, started);
    switchboard_->mailboxes.insert(started.get());
    return started;
  });
  return std::unique_ptr<Answer>(new Answer(mailbox, switchboard_));
}

}  // namespace plait::openai
