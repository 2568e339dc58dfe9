// The CPU time for each token of all but the model: admitting, scheduling, detokenizing, matching
// stops and writing server-sent events, for 64 requests of mixed settings. Sampling is included,
// but from only 384 logits.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "api/openai/reply.h"
#include "idle_backend.h"

namespace plait {
namespace {

constexpr int kRequests = 64;
constexpr int kRounds = 9;

std::string body_of(int index, int round) {
  static const std::vector<std::string_view> kSettings = {
      R"("temperature": 0)",
      R"("temperature": 0.7, "top_p": 0.9)",
      R"("top_k": 40, "min_p": 0.05, "stop": ["\n\nUser:", "the end of it"])",
      R"("repetition_penalty": 1.1, "logit_bias": {"7": 2, "99": -100})",
      R"("presence_penalty": 0.5, "frequency_penalty": 0.3, "stop_token_ids": [383])",
      R"("n": 2, "stream_options": {"include_usage": true})",
      R"("logprobs": true, "top_logprobs": 5)",
      R"("temperature": 1.3)",
  };
  std::string question = fmt::format("Round {}, question {}. ", round, index);
  for (int repeat = 0; repeat < 2 + index % 16; ++repeat)
    question += "What is the weather like today? ";
  return fmt::format(R"({{"messages": [{{"role": "user", "content": "{}"}}], "stream": true,
                         "ignore_eos": true, "max_tokens": {}, "seed": {}, {}}})",
                     question, 200 + index * 2, index, kSettings[index % kSettings.size()]);
}

double microseconds_per_token(Engine& engine, int round) {
  const api::openai::Vocabulary vocabulary = api::openai::Vocabulary::of(engine);
  const std::int64_t tokens_before = engine.stats().generated_tokens;
  const std::clock_t start = std::clock();

  std::vector<api::openai::Reply> replies;
  replies.reserve(kRequests);
  for (int index = 0; index < kRequests; ++index) {
    auto request = api::openai::parse_request(api::openai::Endpoint::chat, body_of(index, round));
    api::openai::tokenize_prompts(request, engine);
    engine.add_request({replies.size(), request.prompts[0].tokens, request.config, true});
    replies.emplace_back(std::move(request), "idle", vocabulary);
  }
  while (engine.has_work()) {
    for (const RequestOutput& output : engine.step()) {
      if (!output.error.empty()) throw Error(output.error);
      api::StreamEvents events;
      replies[output.id].add(0, output, events);
    }
  }
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  return 1e6 * seconds / static_cast<double>(engine.stats().generated_tokens - tokens_before);
}

void run() {
  Engine engine = idle_engine({.model = PLAIT_MODEL, .max_num_sequence = 128, .threads = 1});
  std::vector<double> costs(kRounds);
  for (int round = 0; round < kRounds; ++round)
    costs[round] = microseconds_per_token(engine, round);
  std::ranges::sort(costs);
  fmt::print("Microseconds per token: {:.1f} (median of {} rounds, from {:.1f} to {:.1f})\n",
             costs[kRounds / 2], kRounds, costs.front(), costs.back());
}

}  // namespace
}  // namespace plait

int main() { plait::run(); }
