// Engines on the tiny fixture models, and ways to run requests to their end.
#pragma once
#include <functional>
#include <map>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "plait/engine.h"

namespace plait::test {

inline constexpr int kTokenizerSize = 380;

// `overrides` is as for --overrides. Unless it says otherwise, there is one thread, the device is
// PLAIT_TEST_DEVICE or else the CPU, and PLAIT_TEST_OVERRIDES applies.
EngineConfig config_for(const std::string& model, const std::string& overrides = "");

// May change the logits that follow `token`, which is at `position`, or throw.
using LogitEdit = std::function<void(TokenId token, int position, std::span<float> logits)>;
Engine engine_with(const EngineConfig& config, LogitEdit edit);

std::vector<TokenId> random_prompt(int length, int seed);

// One sample's outputs, joined.
struct Answer {
  std::string text;
  std::vector<TokenId> tokens;
  std::vector<Logprobs> logprobs;
  std::optional<FinishReason> finish_reason;

  bool operator==(const Answer&) const = default;
};
void PrintTo(const Answer& answer, std::ostream* out);

struct Result {
  std::vector<Answer> answers;
  std::vector<Logprobs> prompt_logprobs;
  std::vector<std::string> deltas;  // The first answer's text, as it came in each output.
  Usage usage;
  std::string error;
  bool finished = false;
};

using Results = std::map<RequestId, Result>;

// Also checks the promises that every stream of outputs keeps.
void gather(const std::vector<RequestOutput>& outputs, Results& results);

// Steps until there is no work, and checks that no page is left in use. Gives the peak of those.
int drain(Engine& engine, Results& results);

// The ids are the requests' places in the list.
std::vector<Result> run_together(Engine& engine, std::vector<Request> requests);
Result run(Engine& engine, const Request& request);

}  // namespace plait::test
