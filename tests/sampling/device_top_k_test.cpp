// Sampling from a device's top-k candidates, against sampling from the whole row.
#include "sampling/device_top_k.h"

#include <gmock/gmock.h>

#include "sampling/plain_top_k.h"

namespace plait::sampling {
namespace {

class DeviceTopK : public testing::Test {
 protected:
  static constexpr int kRowWidth = 320;
  static constexpr int kUsableIds = 300;

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  // A `grain` above 0 makes ties.
  std::vector<float> random_row(float spread, float grain = 0) {
    std::vector<float> row(kRowWidth);
    for (float& logit : row) {
      logit = std::normal_distribution<float>(3, spread)(random_);
      if (grain > 0) logit = std::round(logit / grain) * grain;
    }
    return row;
  }

  // Returns whether the list was enough.
  bool expect_the_samplers_token(std::span<const float> row, Settings settings,
                                 std::span<const std::uint32_t> allowed = {}) {
    settings.seed = random_();
    std::vector<TokenId> earlier(12);
    for (TokenId& token : earlier) token = static_cast<TokenId>(random_() % kUsableIds);
    earlier[random_() % earlier.size()] =
        static_cast<TokenId>(std::ranges::max_element(row.first(kUsableIds)) - row.begin());
    const History history{std::span(earlier).first(6), std::span(earlier).last(6), 1, allowed};
    const auto asked = top_k_request(0, kUsableIds, settings, history);
    if (!asked) return false;
    const auto token = sample_from_top_k(
        *asked, test::plain_top_k(row, *asked, candidates_, random_), settings, history);
    if (token) {
      EXPECT_EQ(*token, sampler_.sample(row, settings, history).value().chosen.token);
    }
    return token.has_value();
  }

  std::mt19937 random_{1};
  Sampler sampler_{kRowWidth, kUsableIds};
  std::vector<backend::Candidate> candidates_;
};

TEST_F(DeviceTopK, GiveTheSamplersTokenOrNone) {
  int sufficed = 0;
  for (int round = 0; round < 4000 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    std::vector<float> row = random_row(one_of({0.001F, 1.F, 3.F, 8.F}), one_of({0.F, 0.F, 0.5F}));
    if (round % 7 == 0) std::fill(row.begin() + 1 + round % 90, row.end(), -INFINITY);
    Settings settings{.repetition_penalty = one_of({1.F, 1.F, 1.F, 1.3F, 0.8F}),
                      .presence_penalty = one_of({0.F, 0.F, 0.F, 1.5F}),
                      .frequency_penalty = one_of({0.F, 0.F, 0.F, 0.F, 0.4F, -0.4F}),
                      .temperature = one_of({0.F, 1e-5F, 0.3F, 1.F, 1.F, 2.F}),
                      .top_k = one_of({0, 0, 0, 2, 20, 64, 100}),
                      .top_p = one_of({1.F, 1.F, 0.5F, 0.9F, 0.999F}),
                      .min_p = one_of({0.F, 0.F, 0.05F, 1.F})};
    if (round % 5 == 0) settings.logit_bias = {{0, -100}, {7, one_of({-1.F, 9.F})}};
    if (round % 3 == 0) {
      const auto best = static_cast<TokenId>(std::ranges::max_element(row) - row.begin());
      settings.penalty_last_n = one_of({0, 4, 9, 64});
      settings.rules = std::make_shared<const TokenRules>(
          TokenRules{.suppress_tokens = {one_of({0, best})},
                     .sequence_bias = {{{one_of({1, best})}, -0.75F}},
                     .no_repeat_ngram_size = one_of({0, 1})});
    }
    std::vector<std::uint32_t> mask(one_of({0, 0, kRowWidth / 32}));
    const std::uint32_t density = one_of({0xFFFFFFFFU, 0x101U});
    for (std::uint32_t& word : mask) word = random_() & density;
    sufficed += expect_the_samplers_token(row, settings, mask) ? 1 : 0;
  }
  EXPECT_GT(sufficed, 1500);
}

TEST_F(DeviceTopK, NearlyAlwaysSufficeForGreedyPlainAndTheUsualDefaults) {
  const std::vector<Settings> usual = {
      {.temperature = 0},
      {.temperature = 1},
      {.temperature = 0.6F, .top_p = 0.9F},
      {.temperature = 1, .top_k = 64, .top_p = 0.95F},
      {.temperature = 1, .min_p = 0.05F},
      {.repetition_penalty = 1.1F, .temperature = 0.7F, .top_k = 20, .top_p = 0.8F}};
  for (const Settings& settings : usual) {
    int sufficed = 0;
    for (int round = 0; round < 100; ++round) {
      sufficed += expect_the_samplers_token(random_row(4), settings) ? 1 : 0;
    }
    EXPECT_GE(sufficed, 97) << &settings - usual.data();
  }
}

TEST_F(DeviceTopK, GiveTheSamplersTopLogprobsOrNone) {
  int sufficed = 0;
  for (int round = 0; round < 300; ++round) {
    const std::vector<float> row = random_row(one_of({0.001F, 3.F}), one_of({0.F, 0.F, 0.5F}));
    const int top = one_of({0, 1, 5, 20});
    const backend::TopK list =
        test::plain_top_k(row, logprobs_request(0, kRowWidth, top, 7), candidates_, random_);
    const Logprobs expected = sampler_.score(row, 7, top).value();
    EXPECT_NEAR(logprob_from(list.logit, list.log_sum_exp), expected.chosen.logprob, 2e-3);
    const auto listed = top_logprobs_from(list, top, kUsableIds);
    if (!listed) continue;
    ++sufficed;
    ASSERT_EQ(listed->size(), expected.top.size());
    for (int at = 0; at < top; ++at) {
      EXPECT_EQ((*listed)[at].token, expected.top[at].token);
      EXPECT_NEAR((*listed)[at].logprob, expected.top[at].logprob, 2e-3);
    }
  }
  EXPECT_GT(sufficed, 150);
}

TEST_F(DeviceTopK, LeaveBrokenRowsToTheSampler) {
  EXPECT_FALSE(expect_the_samplers_token(random_row(1), {}, std::vector(kRowWidth / 32, 0U)));
  for (const float broken : {NAN, INFINITY}) {
    std::vector<float> row = random_row(1);
    row[100] = broken;
    EXPECT_FALSE(expect_the_samplers_token(row, {.temperature = 0}));
  }
  EXPECT_FALSE(expect_the_samplers_token(std::vector<float>(kRowWidth, -INFINITY), {}));
}

}  // namespace
}  // namespace plait::sampling
