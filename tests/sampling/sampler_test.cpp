// The sampler against a plain float64 definition, token by token and in distribution.
#include "sampling/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/json.h"
#include "support/files.h"

namespace plait::sampling {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<float> normal_logits(int width, float spread, std::mt19937& random) {
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(width);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

template <class Value>
std::vector<TokenId> likeliest_first(const std::vector<Value>& logits) {
  std::vector<TokenId> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](TokenId a, TokenId b) { return logits[a] > logits[b]; });
  return order;
}

void normalize(std::vector<double>& weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
}

// The chain as the manual states it, with a full sort.
std::vector<double> exact_distribution(const std::vector<float>& raw, const Settings& settings,
                                       const History& history) {
  std::vector<double> logits(raw.begin(), raw.end());
  for (const auto& [id, bias] : settings.logit_bias) logits[id] += bias;
  for (TokenId id = 0; id < std::ssize(logits); ++id) {
    const auto uses = static_cast<double>(std::ranges::count(history.answer, id));
    if (uses > 0 || std::ranges::count(history.prompt, id) > 0) {
      logits[id] *=
          logits[id] > 0 ? 1.0 / settings.repetition_penalty : settings.repetition_penalty;
    }
    if (uses > 0) logits[id] -= settings.presence_penalty + settings.frequency_penalty * uses;
  }
  const std::vector<TokenId> order = likeliest_first(logits);
  std::vector<double> probabilities(logits.size());
  for (int place = 0; place < std::ssize(order); ++place) {
    if (settings.top_k > 0 && place == settings.top_k) break;
    probabilities[order[place]] =
        std::exp((logits[order[place]] - logits[order[0]]) / settings.temperature);
  }
  normalize(probabilities);
  double above = 0;
  const double top = probabilities[order[0]];
  for (const TokenId id : order) {
    const bool kept = (settings.top_p == 1 || above < settings.top_p) &&
                      probabilities[id] >= settings.min_p * top;
    above += probabilities[id];
    if (!kept) probabilities[id] = 0;
  }
  normalize(probabilities);
  return probabilities;
}

TokenId exact_sample(const std::vector<double>& probabilities, const Noise& noise) {
  std::vector<double> scores(probabilities.size());
  for (TokenId id = 0; id < std::ssize(probabilities); ++id)
    scores[id] = std::log(probabilities[id]) + noise.at(id);
  return static_cast<TokenId>(std::ranges::max_element(scores) - scores.begin());
}

// Pearson's statistic as a standard normal score (Wilson and Hilferty). Rare cells are pooled.
double chi_square_score(const std::vector<int>& counts, const std::vector<double>& probabilities) {
  const double samples = std::accumulate(counts.begin(), counts.end(), 0.0);
  double statistic = 0;
  double freedom = -1;
  double expected = 0;
  double seen = 0;
  for (size_t cell = 0; cell < counts.size(); ++cell) {
    if (probabilities[cell] == 0 && counts[cell] > 0) return kInfinity;
    expected += probabilities[cell] * samples;
    seen += counts[cell];
    if (expected < 10) continue;
    statistic += (seen - expected) * (seen - expected) / expected;
    freedom += 1;
    expected = seen = 0;
  }
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(statistic / freedom) - (1 - variance)) / std::sqrt(variance);
}

constexpr double kOneInTenThousand = 3.72;

TokenId token_of(Sampler& sampler, const std::vector<float>& logits, const Settings& settings,
                 const History& history = {}) {
  return sampler.sample(logits, settings, history).value().chosen.token;
}

struct Filter {
  const char* name;
  Settings settings;
};

class Frequencies : public testing::TestWithParam<Filter> {};

TEST_P(Frequencies, PassAChiSquareTestAgainstTheExactDistribution) {
  std::mt19937 random(1);
  const auto logits = normal_logits(300, 1.5F, random);
  const auto order = likeliest_first(logits);
  const std::vector<TokenId> prompt = {order[0], order[3], order[299], order[0]};
  const std::vector<TokenId> answer = {order[1], order[1], order[3], order[1], order[200]};
  Settings settings = GetParam().settings;
  Sampler sampler(300, 300);

  std::vector<int> counts(300);
  for (int trial = 0; trial < 40'000; ++trial) {
    settings.seed = trial / 8;
    ++counts[token_of(sampler, logits, settings, {prompt, answer, trial % 8})];
  }
  EXPECT_LT(chi_square_score(counts, exact_distribution(logits, settings, {prompt, answer})),
            kOneInTenThousand);
  // The test has the power to tell this distribution from one that is a little warmer.
  settings.temperature *= 1.15F;
  EXPECT_GT(chi_square_score(counts, exact_distribution(logits, settings, {prompt, answer})),
            kOneInTenThousand);
}

INSTANTIATE_TEST_SUITE_P(
    Sampler, Frequencies,
    testing::Values(Filter{"Plain", {}}, Filter{"Cold", {.temperature = 0.4F}},
                    Filter{"Hot", {.temperature = 2}}, Filter{"TopK", {.top_k = 40}},
                    Filter{"TopP", {.top_p = 0.7F}}, Filter{"MinP", {.min_p = 0.05F}},
                    Filter{"Bias", {.logit_bias = {{5, 4.0F}, {70, -100.0F}, {299, 2.5F}}}},
                    Filter{"Repetition", {.repetition_penalty = 1.4F}},
                    Filter{"Presence", {.presence_penalty = 1}},
                    Filter{"Frequency", {.frequency_penalty = -0.4F}},
                    Filter{"Everything", {{{5, 4.0F}}, 1.2F, 0.5F, 0.2F, 0.8F, 60, 0.9F, 0.02F}}),
    [](const auto& test) { return test.param.name; });

TEST(Sampler, TokensAtNeighbouringPositionsSeedsAndSamplesAreIndependent) {
  const std::vector<float> logits(12, 0.0F);
  const std::vector<TokenId> one_more = {0};
  Sampler sampler(12, 12);
  std::vector<std::vector<int>> pairs(3, std::vector<int>(144));
  for (std::uint64_t seed = 0; seed < 20'000; seed += 2) {
    const int first = 12 * token_of(sampler, logits, {.seed = seed});
    ++pairs[0][first + token_of(sampler, logits, {.seed = seed + 1})];
    ++pairs[1][first + token_of(sampler, logits, {.seed = seed}, {.sample = 1})];
    ++pairs[2][first + token_of(sampler, logits, {.seed = seed}, {.answer = one_more})];
  }
  for (const auto& counts : pairs) {
    EXPECT_LT(chi_square_score(counts, std::vector<double>(144, 1.0 / 144)), kOneInTenThousand);
  }
}

TEST(Sampler, ItsShortcutsNeverChangeTheToken) {
  std::mt19937 random(2);
  const auto one_of = [&]<class T>(std::initializer_list<T> values) {
    return values.begin()[random() % values.size()];
  };
  for (int round = 0; round < 1500; ++round) {
    const int width = one_of({1, 2, 63, 64, 65, 200, 1000, 3001});
    auto logits = normal_logits(width, one_of({0.01F, 1.0F, 4.0F, 30.0F}), random);
    if (round % 3 == 0) {
      for (float& logit : logits) logit = std::round(logit);  // Ties, and zeros of both signs.
    }
    for (int id = 1; id < width && round % 5 == 0; ++id) {
      if (random() % 4 != 0) logits[id] = -kInfinity;
    }
    std::vector<TokenId> tokens(random() % 12);
    for (TokenId& token : tokens) token = static_cast<TokenId>(random() % std::min(width, 20));
    const History history{std::span(tokens).first(tokens.size() / 2),
                          std::span(tokens).subspan(tokens.size() / 2), round % 3};
    const Settings settings{.logit_bias = {{width / 2, one_of({0.0F, 3.0F, -100.0F})}},
                            .repetition_penalty = one_of({1.0F, 2.0F, 0.5F}),
                            .presence_penalty = one_of({0.0F, 1.5F}),
                            .frequency_penalty = one_of({0.0F, -0.5F}),
                            .temperature = one_of({0.05F, 0.7F, 1.0F, 2.0F}),
                            .top_k = one_of({0, 0, 1, 2, 7, 40, 900, 5000}),
                            .top_p = one_of({1.0F, 0.9137F, 0.4871F, 0.0123F}),
                            .min_p = one_of({0.0F, 0.0F, 0.03F, 1.0F}),
                            .seed = random()};
    Sampler sampler(width, width);
    const Noise noise(settings.seed, history.sample, static_cast<int>(tokens.size()));
    const TokenId expected = exact_sample(exact_distribution(logits, settings, history), noise);
    ASSERT_EQ(token_of(sampler, logits, settings, history), expected) << "round " << round;
    ASSERT_EQ(token_of(sampler, logits, settings, history), expected) << "again in round " << round;
  }
}

TEST(Sampler, TypicalEpsilonAndEtaSamplingKeepTheTokensThatTransformersKeeps) {
  const Json fixture = read_json_file(test::fixture("settings/filters.json"));
  const auto logits = fixture["logits"].get<std::vector<float>>();
  Sampler sampler(150, 150);
  for (const Json& each : fixture["cases"]) {
    const Json& given = each["settings"];
    Settings settings{.temperature = given.value("temperature", 1.0F),
                      .top_k = given.value("top_k", 0),
                      .top_p = given.value("top_p", 1.0F),
                      .min_p = given.value("min_p", 0.0F),
                      .typical_p = given.value("typical_p", 1.0F),
                      .epsilon_cutoff = given.value("epsilon_cutoff", 0.0F),
                      .eta_cutoff = given.value("eta_cutoff", 0.0F)};
    std::vector<double> weights(logits.size());
    for (const size_t id : each["kept"].get<std::vector<size_t>>()) {
      weights[id] = std::exp(logits[id] / settings.temperature);
    }
    for (settings.seed = 0; settings.seed < 600; ++settings.seed) {
      ASSERT_EQ(token_of(sampler, logits, settings), exact_sample(weights, {settings.seed, 0, 0}))
          << given;
    }
  }
}

TEST(Sampler, TypicalSamplingCopesWithExtremeLogits) {
  Sampler sampler(3, 3);
  const Settings settings{.temperature = 1e-5F, .typical_p = 0.5F, .eta_cutoff = 0.1F};
  EXPECT_EQ(token_of(sampler, {-3e38F, 3e38F, -kInfinity}, settings), 1);
  EXPECT_EQ(token_of(sampler, {-kInfinity, -kInfinity, -3e38F}, settings), 2);
}

// llama.cpp's window holds the latest tokens of the prompt and the answer together.
TEST(Sampler, PenaltiesSeeOnlyTheLastNTokens) {
  const std::vector<TokenId> prompt = {0, 1};
  const std::vector<TokenId> answer = {2};
  Sampler sampler(4, 4);
  const auto best = [&](int window) {
    return token_of(sampler, {2, 3, 4, 1},
                    {.repetition_penalty = 100, .temperature = 0, .penalty_last_n = window},
                    {prompt, answer});
  };
  EXPECT_EQ(best(0), 2);
  EXPECT_EQ(best(1), 1);
  EXPECT_EQ(best(2), 0);
  EXPECT_EQ(best(64), 3);
}

TEST(Sampler, GreedyTakesTheLowestIdOfATie) {
  std::vector<float> logits(200, -1);
  logits[70] = -0.0F;
  logits[71] = logits[150] = 0;
  Sampler sampler(200, 200);
  for (const Settings& settings :
       {Settings{.temperature = 0}, Settings{.temperature = 1e-40F}, Settings{.top_k = 1},
        Settings{.top_p = 0}, Settings{.top_p = 1e-30F}}) {
    EXPECT_EQ(token_of(sampler, logits, settings), 70);
  }
}

TEST(Sampler, LogprobsAreTheRawModelsWhateverTheSettings) {
  std::mt19937 random(3);
  const auto logits = normal_logits(50'000, 3, random);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(double{logit});
  const auto order = likeliest_first(logits);
  Sampler sampler(50'000, 50'000);

  const Settings settings{.logit_bias = {{17, 100.0F}}, .temperature = 0.3F, .top_k = 2};
  const Logprobs result = sampler.sample(logits, settings, {}, 20).value();
  EXPECT_EQ(result.chosen.token, 17);
  EXPECT_NEAR(result.chosen.logprob, logits[17] - std::log(sum), 2e-6);
  ASSERT_EQ(result.top.size(), 20U);
  for (int place = 0; place < 20; ++place) {
    EXPECT_EQ(result.top[place].token, order[place]);
    EXPECT_NEAR(result.top[place].logprob, logits[order[place]] - std::log(sum), 2e-6);
  }
  EXPECT_EQ(sampler.score(logits, 17, 20), result);
}

TEST(Sampler, PaddingIdsAreNeverChosenOrListedButWeighInLogprobs) {
  const std::vector<float> logits = {0, 0, 0, std::log(5.0F)};
  Sampler sampler(4, 3);
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    const Logprobs result =
        sampler.sample(logits, {.logit_bias = {{3, 100.0F}}, .seed = seed}, {}, 5).value();
    EXPECT_LT(result.chosen.token, 3);
    EXPECT_NEAR(result.chosen.logprob, std::log(1.0 / 8), 1e-6);
    EXPECT_EQ(result.top.size(), 3U);
  }
}

TEST(Sampler, GivesNothingForLogitsThatMakeNoDistributionAndRecovers) {
  Sampler sampler(100, 100);
  for (const float bad : {std::nanf(""), -std::nanf(""), kInfinity}) {
    std::vector<float> logits(100, 1);
    logits[99] = bad;
    EXPECT_FALSE(sampler.sample(logits, {.temperature = 0}, {}));
    EXPECT_FALSE(sampler.score(logits, 0, 0));
  }
  std::vector<float> logits(100, -kInfinity);
  EXPECT_FALSE(sampler.sample(logits, {}, {}));
  logits[42] = -3e38F;
  EXPECT_EQ(token_of(sampler, logits, {.top_k = 5, .top_p = 0.5F, .min_p = 0.1F}), 42);
  EXPECT_TRUE(std::isfinite(sampler.score(logits, 0, 0).value().chosen.logprob));
}

TEST(Sampler, ExtremePenaltiesStillLeaveADistribution) {
  const std::vector<TokenId> all = {0, 1};
  Sampler sampler(2, 2);
  EXPECT_EQ(token_of(sampler, {9, -9}, {.repetition_penalty = 1e-44F}, {all}), 0);
  EXPECT_EQ(token_of(sampler, {-9, -9}, {.repetition_penalty = 3e38F, .temperature = 0}, {all}), 0);
}

}  // namespace
}  // namespace plait::sampling
