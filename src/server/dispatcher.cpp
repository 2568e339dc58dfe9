#include "server/dispatcher.h"

namespace plait::server {

Dispatcher::Dispatcher(Engine& engine, http::Server& server)
    : runner_(engine, [this, &server](std::vector<RequestOutput> step_outputs) {
        server.post([this, outputs = std::move(step_outputs)] {
          for (const RequestOutput& output : outputs) deliver(output);
        });
      }) {}

Dispatcher::Ids Dispatcher::add(size_t count, const Adder& add_one) {
  const RequestId first = next_id_;
  try {
    for (size_t index = 0; index < count; ++index) add_one(runner_, index, next_id_++);
  } catch (const RequestError&) {
    for (RequestId id = first; id < next_id_; ++id) runner_.abort_request(id);
    throw;
  }
  return {first, next_id_};
}

void Dispatcher::follow(Ids ids, const std::shared_ptr<Call>& call, Receiver receiver) {
  const auto follower = std::make_shared<Follower>(Follower{ids, call, std::move(receiver)});
  for (RequestId id = ids.first; id < ids.end; ++id) unfinished_.emplace(id, follower);
  call->exchange().on_disconnect([this, weak = std::weak_ptr(follower)] {
    if (const auto abandoned = weak.lock()) {
      abort(abandoned->ids);
      abandoned->call->log("closed by the client");
    }
  });
}

void Dispatcher::deliver(const RequestOutput& output) {
  const auto found = unfinished_.find(output.id);
  if (found == unfinished_.end()) return;  // Aborted while its step ran.
  const std::shared_ptr<Follower> follower = found->second;
  if (output.finished) {
    unfinished_.erase(found);
    if (output.error.empty()) metrics_.count_finished(output.usage);
  }
  if (follower->receiver(output.id - follower->ids.first, output)) abort(follower->ids);
}

void Dispatcher::abort(Ids ids) {
  for (RequestId id = ids.first; id < ids.end; ++id) {
    if (unfinished_.erase(id) == 0) continue;
    runner_.abort_request(id);
    metrics_.count_aborted();
  }
}

}  // namespace plait::server
