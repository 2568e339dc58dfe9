#include "api/dispatcher.h"

#include <algorithm>

namespace plait::api {
namespace {

// An answer is in memory in its parts, as one text, and once more while that text grows.
constexpr size_t kAnswerCopies = 3;
constexpr int kMaxUndeliveredSteps = 16;

}  // namespace

Dispatcher::Dispatcher(engine::Runtime& runtime, Hooks hooks)
    : runtime_(runtime), ledger_(runtime.ledger()), hooks_(std::move(hooks)) {
  if (!hooks_.post) return;
  runtime_.set_sink([this](std::vector<RequestOutput> outputs) { post_step(std::move(outputs)); });
}

Dispatcher::~Dispatcher() {
  {
    const std::lock_guard lock(steps_mutex_);
    is_stopping_ = true;
    step_delivered_.notify_all();
  }
  runtime_.stop();
}

Dispatcher::Ticket Dispatcher::start(std::shared_ptr<Task> task,
                                     std::shared_ptr<Recipient> recipient) {
  if (task->requests() == 0) {
    recipient->finish(task->take_ready_result());
    return {};
  }
  MemoryCharge queue_memory(ledger_, MemoryUse::queue);
  queue_memory.resize(task->queued_bytes());
  Submitter submitter = task->submitter();
  const Ticket ticket{next_id_, next_id_ + task->requests()};
  try {
    while (next_id_ < ticket.end) {
      const RequestId id = next_id_++;
      task->submit(id - ticket.first, id, submitter);
    }
  } catch (...) {
    for (RequestId id = ticket.first; id < next_id_; ++id) task->lease().engine().abort_request(id);
    throw;
  }
  const auto active = std::make_shared<ActiveTask>(
      ActiveTask{std::move(queue_memory), MemoryCharge(ledger_, MemoryUse::replies), ticket,
                 std::move(task), std::move(recipient)});
  for (RequestId id = ticket.first; id < ticket.end; ++id) unfinished_.emplace(id, active);
  if (active->task->is_streamed()) {
    StreamEvents events;
    active->task->open_stream(events);
    active->recipient->write(std::move(events));
  }
  return ticket;
}

void Dispatcher::keep_alive(Ticket ticket) {
  for (RequestId id = ticket.first; id < ticket.end; ++id) {
    const auto found = unfinished_.find(id);
    if (found == unfinished_.end()) continue;
    const std::shared_ptr<ActiveTask> active = found->second;
    StreamEvents events;
    // A reader that is behind has enough to read.
    if (!active->recipient->is_behind()) active->task->keep_alive(events);
    return active->recipient->write(std::move(events));
  }
}

void Dispatcher::cancel(Ticket ticket) {
  for (RequestId id = ticket.first; id < ticket.end; ++id) {
    const auto entry = unfinished_.extract(id);
    if (!entry) continue;
    const engine::Lease& lease = entry.mapped()->task->lease();
    lease.engine().abort_request(id);
    if (hooks_.on_aborted) hooks_.on_aborted(lease.name());
  }
}

void Dispatcher::step() {
  Engine& lone = *runtime_.lone_engine();
  if (!lone.has_work()) return;
  for (const RequestOutput& output : lone.step()) deliver(output);
}

// A small model can make outputs faster than they are turned into JSON. This backpressure on the
// engine's thread keeps them from piling up in between.
void Dispatcher::post_step(std::vector<RequestOutput> outputs) {
  {
    std::unique_lock lock(steps_mutex_);
    step_delivered_.wait(
        lock, [this] { return is_stopping_ || undelivered_steps_ < kMaxUndeliveredSteps; });
    ++undelivered_steps_;
  }
  hooks_.post([this, step = std::move(outputs)] {
    for (const RequestOutput& output : step) deliver(output);
    const std::lock_guard lock(steps_mutex_);
    --undelivered_steps_;
    step_delivered_.notify_one();
  });
}

void Dispatcher::deliver(const RequestOutput& output) {
  const auto found = unfinished_.find(output.id);
  if (found == unfinished_.end()) return;  // It was cancelled while its step ran.
  const std::shared_ptr<ActiveTask> active = found->second;
  if (output.finished) {
    unfinished_.erase(found);
    if (output.error.empty() && hooks_.on_finished) {
      hooks_.on_finished(active->task->lease().name(), output.usage);
    }
  }
  if (!output.error.empty()) {
    return fail(*active, {.failure = Failure{output.error_field.empty() ? 500 : 400, output.error,
                                             output.error_field}});
  }
  StreamEvents events;
  std::optional<TaskResult> result = active->task->add(output.id - active->ticket.first, output,
                                                       active->recipient->is_behind(), events);
  if (!events.empty()) active->recipient->write(std::move(events));

  const size_t bytes = kAnswerCopies * (result ? result->bytes() : active->task->held_back_bytes());
  if (!make_room(*active, bytes)) return end_for_lack_of_memory(*active, bytes);
  if (!result) return;
  result->memory = std::move(active->reply_memory);
  end(*active, std::move(*result));
}

// Clients that have stopped reading go first, and then the largest answers.
bool Dispatcher::make_room(ActiveTask& active, size_t bytes) {
  while (!active.reply_memory.try_resize(bytes)) {
    if (bytes > ledger_->max_charge(MemoryUse::replies)) return false;
    if (hooks_.drop_stalled_reader && hooks_.drop_stalled_reader()) continue;
    const auto largest = std::ranges::max_element(
        unfinished_, {}, [](const auto& entry) { return entry.second->reply_memory.bytes(); });
    if (largest == unfinished_.end() || largest->second->reply_memory.bytes() <= bytes)
      return false;
    const std::shared_ptr<ActiveTask> victim = largest->second;
    end_for_lack_of_memory(*victim, victim->reply_memory.bytes());
  }
  return true;
}

void Dispatcher::end_for_lack_of_memory(ActiveTask& active, size_t bytes) {
  const MemoryShortage shortage = ledger_->shortage(MemoryUse::replies, bytes);
  fail(active, {.failure = Failure{shortage.is_temporary() ? 429 : 400, shortage.what()},
                .shortage = shortage});
}

void Dispatcher::fail(ActiveTask& active, TaskResult result) {
  result.note = result.shortage ? result.failure->message : result.failure->note();
  if (active.task->is_streamed()) active.task->break_off(*result.failure, result.events);
  end(active, std::move(result));
}

void Dispatcher::end(ActiveTask& active, TaskResult result) {
  cancel(active.ticket);  // After an error, some of the task's requests may still be running.
  active.recipient->finish(std::move(result));
}

}  // namespace plait::api
