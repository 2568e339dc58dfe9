// Steps an engine on a thread of its own, which sleeps while there is no work.
#pragma once
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "base/thread.h"
#include "plait/engine.h"

namespace plait::engine {

class Runner {
 public:
  // Gets all of one step's outputs, on the runner's thread, and is never given none. The next step
  // waits for it, so it should only hand them on. It must not throw.
  using Sink = std::function<void(std::vector<RequestOutput> outputs)>;

  // The engine must outlive the runner. With no sink, no thread starts, and the owner must step it.
  Runner(Engine& engine, Sink sink);
  ~Runner();  // Waits for the step under way, and no more.
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // These work as Engine's do, from any thread. Outputs may reach the sink before add_request()
  // returns.
  void add_request(Request request);
  void add_embedding_request(EmbeddingRequest request);
  void abort_request(RequestId id);

 private:
  void wake();
  void run();

  Engine& engine_;
  Sink sink_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool stopping_ = false;
  Thread thread_;
};

}  // namespace plait::engine
