// The CPU time that sampling takes for one row of 151,936 logits, over settings and kinds of row.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "sampling/sampler.h"

namespace plait::sampling {
namespace {

constexpr int kWidth = 151'936;  // These two sizes are those of Qwen's vocabulary.
constexpr int kUsableIds = 151'665;
constexpr int kRows = 16;
constexpr int kSamples = 400;

using Rows = std::vector<std::vector<float>>;

// A bulk of unlikely tokens, and `likely` ones above it whose chances fall off as a power of rank.
Rows make_rows(float spread, int likely) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  Rows rows(kRows, std::vector<float>(kWidth));
  for (std::vector<float>& row : rows) {
    for (float& logit : row) logit = spread * normal(random);
    for (int rank = 1; rank <= likely; ++rank)
      row[random() % kUsableIds] = 20 - 1.5F * std::log(static_cast<float>(rank));
  }
  return rows;
}

struct Case {
  const char* name;
  Settings settings;
  std::optional<int> top_logprobs;
};

double microseconds_per_row(const Rows& rows, Case test) {
  std::mt19937 random(2);
  std::vector<TokenId> tokens(2500);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % 20'000);
  const History history{std::span(tokens).first(2000), std::span(tokens).subspan(2000)};

  Sampler sampler(kWidth, kUsableIds);
  const std::clock_t start = std::clock();
  for (int sample = 0; sample < kSamples; ++sample) {
    test.settings.seed = sample;
    sampler.sample(rows[sample % kRows], test.settings, history, test.top_logprobs).value();
  }
  return 1e6 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kSamples;
}

void run() {
  const Settings everything{{{7, 2.0F}, {99, -100.0F}}, 1.1F, 0.5F, 0.3F, 0.7F, 40, 0.9F, 0.02F};
  Settings without_top_k = everything;
  without_top_k.top_k = 0;
  const std::vector<Case> cases = {
      {"greedy", {.temperature = 0}},
      {"temperature 1", {}},
      {"temperature 2", {.temperature = 2}},
      {"top_k 40", {.top_k = 40}},
      {"top_k 1000", {.top_k = 1000}},
      {"top_k 100000, top_p 0.9", {.top_k = 100'000, .top_p = 0.9F}},
      {"top_p 0.9", {.top_p = 0.9F}},
      {"top_p 0.01", {.top_p = 0.01F}},
      {"min_p 0.05", {.min_p = 0.05F}},
      {"penalties", {.repetition_penalty = 1.1F, .frequency_penalty = 0.3F}},
      {"20 logprobs", {}, 20},
      {"everything", everything, 20},
      {"everything but top_k", without_top_k, 20},
  };
  const std::vector<Rows> kinds = {make_rows(2.5F, 2000), make_rows(0.1F, 0), make_rows(0, 0)};
  fmt::print("{:<26}{:>10}{:>10}{:>10}\n", "Microseconds per row", "realistic", "flat",
             "all equal");
  for (const Case& test : cases) {
    fmt::print("{:<26}", test.name);
    for (const Rows& rows : kinds) fmt::print("{:>10.0f}", microseconds_per_row(rows, test));
    fmt::print("\n");
  }
}

}  // namespace
}  // namespace plait::sampling

int main() { plait::sampling::run(); }
