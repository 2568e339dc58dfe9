// The engine's CPU time for each token, without the model, while a queue of requests is kept full.
// Prints a line of JSON for each number of running and of waiting requests.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "base/log.h"
#include "idle_backend.h"

namespace plait {
namespace {

constexpr int kRounds = 7;
constexpr int kTimedTokens = 50'000;

class Traffic {
 public:
  Traffic(int running, int waiting)
      : engine_(idle_engine({.model = PLAIT_MODEL,
                             .max_num_sequence = running,
                             .max_total_sequence_length = running * 256,
                             .threads = 1,
                             .speculative_mode = SpeculativeMode::disable})) {
    for (int request = 0; request < running + waiting; ++request) add_request();
    microseconds_per_token();  // Fills the prefix cache, so that every round has to evict.
  }

  double microseconds_per_token() {
    const std::int64_t before = engine_.stats().generated_tokens;
    const std::clock_t start = std::clock();
    while (engine_.stats().generated_tokens < before + kTimedTokens) {
      for (const RequestOutput& output : engine_.step()) {
        if (!output.error.empty()) throw Error(output.error);
        if (output.finished) add_request();
      }
    }
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    return 1e6 * seconds / static_cast<double>(engine_.stats().generated_tokens - before);
  }

 private:
  void add_request() {
    std::vector<TokenId> prompt(16 + random_() % 64);
    for (TokenId& token : prompt) token = static_cast<TokenId>(random_() % 256);
    const int answer_tokens = 16 + static_cast<int>(random_() % 64);
    engine_.add_request(
        {.id = next_id_++,
         .prompt = std::move(prompt),
         .config = {.max_tokens = answer_tokens, .temperature = 0, .seed = 1, .ignore_eos = true}});
  }

  Engine engine_;
  std::mt19937 random_;
  RequestId next_id_ = 0;
};

void run(int running) {
  const std::vector<int> queues = {100, 300, 1000};
  std::vector<Traffic> traffic;
  traffic.reserve(queues.size());
  for (const int waiting : queues) traffic.emplace_back(running, waiting);
  std::vector<std::vector<double>> costs(queues.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t at = 0; at < queues.size(); ++at)
      costs[at].push_back(traffic[at].microseconds_per_token());
  }
  for (size_t at = 0; at < queues.size(); ++at) {
    std::ranges::sort(costs[at]);
    fmt::print("{{\"running\": {}, \"waiting\": {}, \"microseconds_per_token\": {:.3f}}}\n",
               running, queues[at], costs[at][kRounds / 2]);
  }
}

}  // namespace
}  // namespace plait

int main() {
  plait::log::set_level(plait::log::Level::warning);
  for (const int running : {32, 256}) plait::run(running);
}
