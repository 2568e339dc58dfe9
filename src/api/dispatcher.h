// The tasks under way on a runtime's engines: whom each of them answers, and the memory that each
// holds.
#pragma once
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "api/task.h"
#include "base/memory_ledger.h"
#include "engine/runtime/runtime.h"

namespace plait::api {

// Where a task's answer goes. It must not throw, or call the dispatcher.
class Recipient {
 public:
  virtual ~Recipient() = default;

  // Signals backpressure. While much of a stream is unread, the task writes fewer, larger events.
  virtual bool is_behind() const = 0;
  virtual void write(StreamEvents events) = 0;
  // It is called once and last, unless the task is cancelled.
  virtual void finish(TaskResult result) = 0;
};

// Each engine steps on a thread of its own, unless the owner calls step(). All else is for one
// thread at a time, its owner's.
class Dispatcher {
 public:
  struct Hooks {
    // Has the owner's thread run a delivery. An engine's thread calls it once for each step.
    // If it is empty, no thread starts, and the runtime must have a lone engine.
    std::function<void(std::function<void()> delivery)> post;
    // The rest may be empty. These two count the engine's requests, of which a task may have many.
    std::function<void(const std::string& model, const Usage& usage)> on_finished;
    std::function<void(const std::string& model)> on_aborted;
    // Frees memory for replies, and gives false if it cannot. The largest answers then fail.
    std::function<bool()> drop_stalled_reader;
  };
  // The ids of one task's requests.
  struct Ticket {
    RequestId first = 0;
    RequestId end = 0;
  };

  // The runtime must outlive the dispatcher, whose destructor stops it.
  Dispatcher(engine::Runtime& runtime, Hooks hooks);
  ~Dispatcher();

  // Either all of the task's requests run, or this throws a RequestError or a MemoryShortage.
  // A stream opens at once. A task with no requests ends at once.
  Ticket start(std::shared_ptr<Task> task, std::shared_ptr<Recipient> recipient);
  void cancel(Ticket ticket);      // Lets go of the recipient. A task that has ended is ignored.
  void keep_alive(Ticket ticket);  // Has a stream that has not ended show a sign of life.
  void step();  // With no `post`, runs the engine once if it has work, and delivers the outputs.

 private:
  struct ActiveTask {
    MemoryCharge queue_memory;
    MemoryCharge reply_memory;
    Ticket ticket;
    std::shared_ptr<Task> task;
    std::shared_ptr<Recipient> recipient;
  };

  void post_step(std::vector<RequestOutput> outputs);
  void deliver(const RequestOutput& output);
  bool make_room(ActiveTask& active, size_t bytes);
  void end_for_lack_of_memory(ActiveTask& active, size_t bytes);
  void fail(ActiveTask& active, TaskResult result);
  void end(ActiveTask& active, TaskResult result);

  engine::Runtime& runtime_;
  const std::shared_ptr<MemoryLedger> ledger_;
  const Hooks hooks_;
  RequestId next_id_ = 0;
  std::unordered_map<RequestId, std::shared_ptr<ActiveTask>> unfinished_;

  std::mutex steps_mutex_;  // It guards the next two, which the engines' threads use too.
  int undelivered_steps_ = 0;
  bool is_stopping_ = false;
  std::condition_variable step_delivered_;
};

}  // namespace plait::api
