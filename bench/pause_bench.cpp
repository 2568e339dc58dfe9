// How long a running answer pauses while a long prompt is prefilled, and what that costs the
// prompt.
//
// Usage: pause_bench MODEL
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "plait/engine.h"

namespace plait {
namespace {

constexpr int kPromptTokens = 4000;
constexpr int kRounds = 3;
constexpr RequestId kAnswer = 1;
constexpr RequestId kLongPrompt = 2;

Request request(RequestId id, int prompt_tokens, int first_token, int max_tokens) {
  Request made{
      id, std::vector<TokenId>(prompt_tokens), {.max_tokens = max_tokens, .ignore_eos = true}};
  std::iota(made.prompt.begin(), made.prompt.end(), first_token);
  return made;
}

// One engine's prefill of the long prompt, timed step by step.
struct Prefill {
  Engine& engine;
  double seconds = 0;
  double pause = 0;  // Seconds since the answer's last token.
  double longest_pause = 0;
  bool done = false;

  void step() {
    const auto start = std::chrono::steady_clock::now();
    const std::vector<RequestOutput> outputs = engine.step();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    seconds += taken.count();
    pause += taken.count();
    longest_pause = std::max(longest_pause, pause);
    for (const RequestOutput& output : outputs) {
      if (output.id == kAnswer) pause = 0;
      if (output.id == kLongPrompt) done = output.finished;
    }
  }
};

void run(const std::string& model) {
  const EngineConfig config{.model = model,
                            .quantization = Quantization::q4,
                            .speculative_mode = SpeculativeMode::disable};
  Engine idle(config);
  Engine busy(config);
  busy.add_request(request(kAnswer, 16, 0, kPromptTokens));
  for (int step = 0; step < 8; ++step) busy.step();

  for (int round = 1; round <= kRounds; ++round) {
    Prefill alone{idle};
    Prefill beside{busy};
    for (Engine* engine : {&idle, &busy})
      engine->add_request(request(kLongPrompt, kPromptTokens, round, 1));
    // In turns, so that a change in the machine's speed falls on both alike.
    while (!alone.done || !beside.done) {
      (beside.done || (!alone.done && alone.seconds < beside.seconds) ? alone : beside).step();
    }
    fmt::print(
        "alone {:.0f} tokens/s; beside an answer {:.0f} tokens/s ({:.0f}%), longest pause {:.3f} "
        "s\n",
        kPromptTokens / alone.seconds, kPromptTokens / beside.seconds,
        100 * alone.seconds / beside.seconds, beside.longest_pause);
  }
}

}  // namespace
}  // namespace plait

int main(int count, char** arguments) {
  try {
    if (count != 2) throw plait::UsageError("Usage: pause_bench MODEL");
    plait::run(arguments[1]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
