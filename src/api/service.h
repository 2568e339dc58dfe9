// The API without a transport: JSON in and JSON out, from any thread.
#pragma once
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "api/media/rules.h"
#include "api/routes.h"
#include "base/work_queue.h"

namespace plait::api {

class ChunkQueue;
struct AnswerRegistry;

// Other requests hold the memory that this one needs. It would succeed if it ran alone.
class Overloaded : public Error {
 public:
  using Error::Error;
};

// Throws Overloaded if the shortage is temporary, and else a RequestError.
[[noreturn]] void throw_as_error(const MemoryShortage& shortage);

// The answer to one request, as JSON: one chunk for a whole body, or those of a stream. They grow
// fewer and larger while many are unread, so a slow reader costs no more than a whole body.
// Any thread may use it, and it may outlive its service. Destroying it cancels the request.
class Answer {
 public:
  ~Answer();
  Answer(const Answer&) = delete;
  Answer& operator=(const Answer&) = delete;

  // Waits for the next chunk. Gives none after the last, or once cancelled. If the request broke
  // off or the service ended, throws after the chunks that came before: a RequestError if the
  // request is at fault, and else an Error, which may be Overloaded.
  std::optional<std::string> next();
  bool wait_for(std::chrono::milliseconds time);  // Whether next() would now return at once.

  void cancel();
  Usage usage() const;  // It is known once next() has given the last chunk.

 private:
  friend class Service;
  Answer(std::shared_ptr<ChunkQueue> queue, std::shared_ptr<AnswerRegistry> registry);

  const std::shared_ptr<ChunkQueue> queue_;
  const std::shared_ptr<AnswerRegistry> registry_;
};

struct AnswerOptions {
  Streaming streaming = Streaming::as_asked;
  // Lets one thread wait for many. It runs, on any thread, each time that next() goes from having
  // to wait to not having to, perhaps before start() returns. It may only pass the word on: it must
  // not wait, throw, or use the service or an answer.
  std::function<void()> on_ready;
  // For a caller that keeps finished answers within the memory plan. Their memory stays charged
  // until they are destroyed, so start() throws Overloaded where it would wait for room.
  bool holds_memory = false;
  // Such answers start in their order, and do not take turns with each other. Nobody waits for one
  // line of a batch job, and taking turns would compute a prompt again for each wave of samples.
  bool is_in_order = false;
  std::function<bool()> is_cancelled;  // Once it is true, a download in start() fails.
};

class Service {
 public:
  // Steps the engine on a thread of its own. The engine must outlive the service.
  Service(Engine& engine, std::string model_name, MediaRules media = {});
  // The same, and the destructor stops the runtime.
  explicit Service(engine::Runtime& runtime, MediaRules media = {});
  ~Service();  // Waits for the step under way. Answers that are unfinished then fail.

  // Parses, tokenizes and compiles schemas on the caller's thread, and holds up no other while it
  // does. It waits for the model's turn, for images that are fetched, and while other requests fill
  // the memory for requests. Throws RequestError, or an Error if the model cannot be loaded.
  std::unique_ptr<Answer> start(Route route, std::string_view body,
                                const AnswerOptions& options = {});

  const std::shared_ptr<MemoryLedger>& ledger() const { return runtime_.ledger(); }

 private:
  Service(std::unique_ptr<engine::Runtime> owned, engine::Runtime* borrowed, MediaRules media);
  std::shared_ptr<ChunkQueue> try_start(Route route, std::string_view body,
                                        const AnswerOptions& options, ModelChoice& models);

  const std::unique_ptr<engine::Runtime> own_runtime_;  // It may be null.
  engine::Runtime& runtime_;
  const MediaRules media_;
  const std::shared_ptr<AnswerRegistry> registry_;
  std::mutex retry_mutex_;
  WorkQueue deliveries_;  // It writes the JSON, so that the next step need not wait.
};

}  // namespace plait::api
