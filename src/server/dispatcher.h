// The engine's requests under way, and the calls that wait for them.
#pragma once
#include <functional>
#include <memory>
#include <unordered_map>

#include "engine/runner.h"
#include "server/call.h"
#include "server/metrics.h"

namespace plait::server {

// Used on the serving thread only. The engine's thread wakes that one once for each step.
class Dispatcher {
 public:
  // One call's requests.
  struct Ids {
    RequestId first;
    RequestId end;
  };
  using Adder = std::function<void(engine::Runner& runner, size_t index, RequestId id)>;
  // Returns true once it has answered the call. Requests that are left are then aborted.
  using Receiver = std::function<bool(size_t index, const RequestOutput& output)>;

  Dispatcher(Engine& engine, http::Server& server);

  // Adds all the requests or, if `add_one` throws a RequestError, none. Call follow() next.
  Ids add(size_t count, const Adder& add_one);
  // Hands on their outputs, and aborts them if the client leaves.
  void follow(Ids ids, const std::shared_ptr<Call>& call, Receiver receiver);

  const Metrics& metrics() const { return metrics_; }

 private:
  struct Follower {
    Ids ids;
    std::shared_ptr<Call> call;
    Receiver receiver;
  };

  void deliver(const RequestOutput& output);
  void abort(Ids ids);

  Metrics metrics_;
  RequestId next_id_ = 0;
  std::unordered_map<RequestId, std::shared_ptr<Follower>> unfinished_;
  engine::Runner runner_;
};

}  // namespace plait::server
