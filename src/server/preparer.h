// Runs the part of a request whose time and memory grow with its body (parsing, rendering,
// tokenizing) away from the serving thread, and charges that memory to the ledger.
//
// So that a cheap request never waits behind costly ones, this is a multilevel feedback queue, with
// threads for each level. A request starts at the level for its body's size. If its work proves far
// greater than that size suggests, as a schema's can, it starts again among the costly ones.
// A request whose model is not loaded waits on no thread, and starts again when its turn has come.
// One whose images must be fetched gets a thread of its own for that, and then starts again too.
#pragma once
#include <functional>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string_view>
#include <unordered_map>

#include "api/media/fetches.h"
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
  using Work = std::function<Continuation(const http::Request& request, api::ModelChoice& models,
                                          api::Fetches& fetches)>;

  // The server and the runtime must outlive the preparer. `after_wait` runs on the serving thread,
  // each time that a request's wait for its model ends.
  Preparer(http::Server& server, engine::Runtime& runtime, api::MediaRules media,
           std::function<void()> after_wait)
      : server_(server),
        runtime_(runtime),
        media_(std::move(media)),
        after_wait_(std::move(after_wait)) {}
  ~Preparer();

  // What the work or its continuation throws becomes an error reply. Both are skipped once the
  // client has left. Throws MemoryShortage if there is no room for the request to wait.
  void start(Work work, http::Request request, std::shared_ptr<Call> call);

 private:
  struct Preparation;
  struct Fetching {
    std::shared_ptr<Call> call;
    Thread thread;
  };

  WorkQueue& queue_for(size_t body_bytes);
  void enqueue(WorkQueue& queue, std::shared_ptr<Preparation> preparation,
               std::shared_ptr<Call> call);
  void run_in(const WorkQueue& queue, Preparation& preparation);
  void follow_up(const std::shared_ptr<Preparation>& preparation,
                 const std::shared_ptr<Call>& call);
  void resume(const std::shared_ptr<Preparation>& preparation);
  void start_fetching(const std::shared_ptr<Preparation>& preparation,
                      const std::shared_ptr<Call>& call);

  http::Server& server_;
  engine::Runtime& runtime_;
  const api::MediaRules media_;
  const std::function<void()> after_wait_;
  // These wait for their models. Only the serving thread uses this map and the next.
  std::unordered_map<std::shared_ptr<Preparation>, std::shared_ptr<Call>> parked_;
  std::unordered_map<std::shared_ptr<Preparation>, Fetching> fetching_;
  std::mutex turnstile_;  // It keeps a last attempt from waiting for ever for the next lock.
  std::shared_mutex heavy_work_;
  WorkQueue tiny_bodies_{2};
  WorkQueue small_bodies_;
  WorkQueue medium_bodies_{2};
  WorkQueue large_bodies_;
  WorkQueue costly_bodies_{2};
  WorkQueue last_attempts_;
};

}  // namespace plait::server
