// The API without a thread: JSON in and JSON out, on an engine that the caller steps.
#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "api/dispatcher.h"
#include "api/routes.h"

namespace plait::api {

// One thread at a time may use it. Nothing in it waits.
class Pump {
 public:
  using AnswerId = std::uint32_t;

  // What an answer has gained since the last step: a whole body, or chunks of a stream.
  struct News {
    std::vector<std::string> chunks;
    bool has_ended = false;
    std::optional<Failure> failure;
  };

  explicit Pump(engine::Runtime& runtime);  // It must have one model, and outlive the pump.

  // Throws RequestError, or MemoryShortage. If that is temporary, try again when an answer ends.
  AnswerId start(const TaskRoute& route, std::string_view body);
  void cancel(AnswerId id);  // No more news comes of it. One that has ended is ignored.

  bool has_work() const;
  std::map<AnswerId, News> step();  // Runs the model at most once.

 private:
  class Collector;

  engine::Runtime& runtime_;
  AnswerId last_id_ = 0;
  std::map<AnswerId, Dispatcher::Ticket> tickets_;
  std::map<AnswerId, News> news_;
  Dispatcher dispatcher_;
};

}  // namespace plait::api
