// The tasks under way on an engine, and whom each of them answers.
#pragma once
#include <functional>
#include <memory>
#include <unordered_map>

#include "engine/loop/runner.h"
#include "openai/task.h"

namespace plait::openai {

// Where a task's answer goes. It must not throw, or call the dispatcher.
class Recipient {
 public:
  virtual ~Recipient() = default;

  virtual bool is_behind() const = 0;               // Whether much of the stream is still unread.
  virtual void write(std::string_view events) = 0;  // Whole server-sent events.
  // How much of the answer the task now holds back, for a recipient that has to bound that.
  virtual void note_held_back(size_t /*bytes*/) {}
  virtual void finish(Ending ending) = 0;  // Once and last, unless the task is cancelled.
};

// It steps the engine on a thread of its own. All else is for one thread at a time, its owner's.
class Dispatcher {
 public:
  struct Hooks {
    // Has the owner's thread run a delivery. The engine's thread calls it once for each step.
    std::function<void(std::function<void()> delivery)> post;
    // These two may be empty. They count the engine's requests, of which a task may have many.
    std::function<void(const Usage& usage)> on_finished;
    std::function<void()> on_aborted;
  };
  // One task's requests.
  struct Ticket {
    RequestId first = 0;
    RequestId end = 0;
  };

  Dispatcher(Engine& engine, Hooks hooks);  // The engine must outlive the dispatcher.

  // Either all of the task's requests run, or this throws a RequestError.
  Ticket start(std::shared_ptr<Task> task, std::shared_ptr<Recipient> recipient);
  void cancel(Ticket ticket);  // Lets go of the recipient. A task that has ended is ignored.

 private:
  struct Follower {
    Ticket ticket;
    std::shared_ptr<Task> task;
    std::shared_ptr<Recipient> recipient;
  };

  void deliver(const RequestOutput& output);

  const Hooks hooks_;
  RequestId next_id_ = 0;
  std::unordered_map<RequestId, std::shared_ptr<Follower>> unfinished_;
  std::string events_;  // Kept for its capacity.
  engine::Runner runner_;
};

}  // namespace plait::openai
