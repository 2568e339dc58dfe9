// One request body, from its JSON to the engine's requests, and from their outputs back to JSON.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/failure.h"
#include "api/model_choice.h"
#include "base/memory_ledger.h"
#include "engine/loop/runner.h"

namespace plait::api {

class Fetches;

namespace responses {
class Store;
}

// One piece of a stream. Only a transport frames it, as a server-sent event (SSE) or as a line.
struct StreamEvent {
  std::string data;       // It is JSON.
  std::string_view name;  // A literal, for SSE's "event:", or empty.
};
using StreamEvents = std::vector<StreamEvent>;

enum class StreamFormat {
  none,  // The answer is one body.
  sse,
  sse_with_done,  // The last event is "[DONE]".
  ndjson,
};

// How a task ended.
struct TaskResult {
  MemoryCharge memory;  // It pays for the next two.
  std::string body;     // This is for an answer that is not streamed.
  StreamEvents events;  // A stream's last events, which tell of any failure.
  std::optional<Failure> failure;
  std::optional<MemoryShortage> shortage;  // Says so if the failure is a lack of memory.
  std::string note;  // A remark for the log, which quotes no prompt and no answer.
  Usage usage;       // It has the tokens of all prompts, and the times of the last to finish.

  size_t bytes() const;
};

std::string usage_note(std::string_view id, const Usage& usage);  // Gives TaskResult::note.

// Takes a task's requests to its engine. Those of different owners share no cached prefix.
class Submitter {
 public:
  Submitter(engine::Runner& runner, std::string_view owner) : runner_(runner), owner_(owner) {}

  void add_request(Request request);
  void add_embedding_request(EmbeddingRequest request);

 private:
  engine::Runner& runner_;
  std::string_view owner_;
};

// It has no thread of its own, and one thread at a time may use it.
class Task {
 public:
  virtual ~Task() = default;

  // prepare_task() calls this. The chosen model then stays loaded for as long as the task lasts.
  void set_origin(std::shared_ptr<ModelChoice> choice, std::string_view owner) {
    choice_ = std::move(choice);
    owner_ = owner;
  }
  const engine::Lease& lease() const { return choice_->lease(); }  // Only if it has requests.
  Submitter submitter() const { return {lease().runner(), owner_}; }

  // A task is one client of the engine's scheduler, unless this makes it part of another.
  void set_client(std::uint64_t client) { client_ = client; }

  virtual size_t requests() const = 0;       // The engine gets one for each prompt or input.
  virtual std::int64_t samples() const = 0;  // This counts those of all its requests.
  virtual size_t queued_bytes() const = 0;  // It holds this much until it ends, besides its answer.
  virtual StreamFormat stream_format() const { return StreamFormat::none; }
  bool is_streamed() const { return stream_format() != StreamFormat::none; }
  // A task with no requests has its result from the start.
  virtual TaskResult take_ready_result() { return {}; }

  // Call it once for each request, in order. Throws RequestError.
  virtual void submit(size_t index, RequestId id, Submitter& runner) = 0;

  // Takes an output that is no error, for the request of that index. A stream appends events, and
  // fewer of them while its reader is behind. A result takes the events with it.
  virtual std::optional<TaskResult> add(size_t index, const RequestOutput& output,
                                        bool reader_is_behind, StreamEvents& events) = 0;
  // These three are for streams, once all is submitted. They append the first events, some that say
  // nothing new but that clients count, and those that end a stream that has broken off.
  virtual void open_stream(StreamEvents& /*events*/) {}
  virtual void keep_alive(StreamEvents& /*events*/) {}
  virtual void break_off(const Failure& /*failure*/, StreamEvents& /*events*/) {}
  virtual size_t held_back_bytes() const = 0;  // add() has taken this much and not given it out.

 protected:
  std::uint64_t client_of(size_t index, RequestId id) const { return client_.value_or(id - index); }

 private:
  std::shared_ptr<ModelChoice> choice_;
  std::string owner_;
  std::optional<std::uint64_t> client_;
};

std::unique_ptr<Task> make_answered_task(std::string body);  // It needs nothing of the engine.

enum class Streaming { as_asked, never };

// What a request is read in the light of, besides its body.
struct RequestContext {
  ModelChoice& models;
  Streaming streaming = Streaming::as_asked;
  responses::Store* store = nullptr;  // Without one, no response is stored.
  std::string_view owner;      // Stored responses and cached prefixes are for the same owner only.
  Fetches* fetches = nullptr;  // Without them, no image may come from a URL.
};

void warn_of_unknown_fields(const std::vector<std::string>& fields);

}  // namespace plait::api
