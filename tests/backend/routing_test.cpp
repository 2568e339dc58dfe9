// MoE routing where scores tie or are not numbers.
#include "backend/host/routing.h"

#include <gmock/gmock.h>

#include <cmath>

namespace plait::backend {
namespace {
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsNan;

std::vector<Choice> best_two(const std::vector<float>& scores) {
  std::vector<Choice> chosen(2);
  const program::Experts op{.rule = {2, program::Experts::RoutingWeights::softmax_of_top_k}};
  Router{op}.route(scores, chosen);
  return chosen;
}

TEST(Routing, ATieGoesToTheLowerIndex) {
  EXPECT_THAT(best_two({1, 5, 0, 5, 5}), ElementsAre(FieldsAre(1, 0.5F), FieldsAre(3, 0.5F)));
  EXPECT_THAT(best_two({1, 1, 1, 500}), ElementsAre(FieldsAre(0, 0), FieldsAre(3, 1)));
}

TEST(Routing, ScoresThatAreNotNumbersStillChooseDistinctExpertsAndAreNotHidden) {
  EXPECT_THAT(best_two({NAN, NAN, NAN}), ElementsAre(FieldsAre(0, IsNan()), FieldsAre(1, IsNan())));
}

}  // namespace
}  // namespace plait::backend
