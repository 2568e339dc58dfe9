// Drives an engine step by step, in JSON.
#pragma once
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "api/openai/logprobs.h"

namespace plait::capi {

// Any thread may use it. plait/plait.h gives the shapes.
class Stepper {
 public:
  explicit Stepper(Engine& engine);  // The engine must outlive it.

  void add_request(RequestId id, std::string_view body);  // Throws RequestError.
  void abort_request(RequestId id) { engine_.abort_request(id); }
  std::optional<std::string> step();  // Returns nothing if there is no work.

 private:
  void write_output(JsonWriter& json, const RequestOutput& output) const;
  void write_sample(JsonWriter& json, const SampleOutput& sample) const;

  Engine& engine_;
  const api::openai::Vocabulary vocabulary_;
  std::mutex stepping_;
};

}  // namespace plait::capi
