// Runs the part of a request whose time and memory grow with its body (parsing, rendering,
// tokenizing) away from the serving thread, and charges that memory to the ledger.
#pragma once
#include <functional>
#include <memory>
#include <string_view>

#include "base/work_queue.h"
#include "server/call.h"

namespace plait::server {

class Preparer {
 public:
  // What is left to do on the serving thread, and the memory that it holds until then.
  struct Continuation {
    std::function<void(const std::shared_ptr<Call>& call)> run;
    size_t bytes = 0;
  };
  using Work = std::function<Continuation(const http::Request& request)>;

  // The server must outlive the preparer.
  Preparer(http::Server& server, std::shared_ptr<MemoryLedger> ledger)
      : server_(server), ledger_(std::move(ledger)) {}

  // What the work or its continuation throws becomes an error reply. Both are skipped once the
  // client has left. Throws MemoryShortage if there is no room for the request to wait.
  void start(Work work, http::Request request, std::shared_ptr<Call> call);

 private:
  http::Server& server_;
  const std::shared_ptr<MemoryLedger> ledger_;
  // Large bodies have their own queue, so that they hold up no ordinary request and take their
  // memory one at a time. A small body can be slow too, by its schema, so those have four threads.
  WorkQueue small_bodies_{4};
  WorkQueue large_bodies_;
};

}  // namespace plait::server
