// One request body, from its JSON to the engine's requests, and from their outputs back to JSON.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/memory_ledger.h"
#include "engine/loop/runner.h"
#include "openai/logprobs.h"

namespace plait::openai {

enum class Route { chat_completions, completions, embeddings };

std::optional<Route> route_at(std::string_view path);  // Such as "/v1/completions".

bool embeds_with_second_model(const MemoryPlan& plan);

// What all tasks on one engine have in common. It and the engine must outlive them.
struct ServedModels {
  ServedModels(const Engine& loaded, std::string name);

  const Engine& engine;
  const std::string model_name;  // Replies call the models by these two names.
  const std::string embedding_model_name;
  const Vocabulary vocabulary;
};

// How a task ended.
struct TaskResult {
  MemoryCharge memory;      // It pays for the text.
  std::string text;         // The whole body, or a stream's last events.
  std::string error;        // If it is set, the text has it as an error object.
  std::string error_field;  // Names the field at fault, as in RequestOutput.
  std::string note;         // A remark for the log, which quotes no prompt and no answer.
  Usage usage;  // It has the tokens of all prompts, and the times of the last to finish.
  std::optional<MemoryShortage> shortage;  // Says so if the error is a lack of memory.

  int status() const {
    if (shortage) return shortage->is_temporary() ? 429 : 400;
    return error.empty() ? 200 : error_field.empty() ? 500 : 400;
  }
};

TaskResult shortage_result(const MemoryShortage& shortage, bool is_streamed);

// It has no thread of its own, and one thread at a time may use it.
class Task {
 public:
  virtual ~Task() = default;

  // A task is one client of the engine's scheduler, unless this makes it part of another.
  void set_client(std::uint64_t client) { client_ = client; }

  virtual size_t requests() const = 0;       // The engine gets one for each prompt or input.
  virtual std::int64_t samples() const = 0;  // This counts those of all its requests.
  virtual size_t queued_bytes() const = 0;  // It holds this much until it ends, besides its answer.
  virtual bool is_streamed() const = 0;
  // A constraint is compiled while its request waits, so the first output may still be a refusal.
  virtual bool may_yet_be_refused() const { return false; }

  // Call it once for each request, in order. Throws RequestError.
  virtual void submit(size_t index, RequestId id, engine::Runner& runner) = 0;

  // Takes an output for the request of that index. A stream appends server-sent events, and fewer
  // of them while its reader is behind. A result takes the events with it.
  virtual std::optional<TaskResult> add(size_t index, const RequestOutput& output,
                                        bool reader_is_behind, std::string& events) = 0;
  virtual size_t held_back_bytes() const = 0;  // add() has taken this much and not given it out.

 protected:
  std::uint64_t client_of(size_t index, RequestId id) const { return client_.value_or(id - index); }

 private:
  std::optional<std::uint64_t> client_;
};

enum class Streaming { as_asked, never };

// Parses, tokenizes and compiles schemas, which can be slow. Any number of threads may do so at
// once. Throws RequestError, or MemoryShortage if the thread has a WorkingMemory.
std::unique_ptr<Task> prepare_task(Route route, std::string_view body, const ServedModels& served,
                                   Streaming streaming = Streaming::as_asked);

}  // namespace plait::openai
