#include "cli/streamed_answer.h"

#include <gmock/gmock.h>

#include "support/errors.h"

namespace plait::cli {
namespace {

using test::error_of;
using testing::HasSubstr;

constexpr std::string_view kFirst = "data: {\"choices\":[{\"index\":0,\"text\":\"a\"}]}\r\n\r\n";
constexpr std::string_view kRest =
    ": a comment\n\n"
    "data: {\"choices\":[{\"index\":0,\"text\":\"bc\",\"finish_reason\":\"length\"}]}\n\n"
    "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":3}}\n\n"
    "data: [DONE]\n\n";

TEST(StreamedAnswer, CountsByUsageWhereverTheBytesAreSplit) {
  for (size_t split = 0; split <= kRest.size(); ++split) {
    StreamedAnswer answer(1, 3);
    answer.read(kFirst, 1);
    answer.read(kRest.substr(0, split), 2);
    answer.read(kRest.substr(split), 2);
    const Delivery delivery = answer.finish();
    EXPECT_EQ(delivery.tokens, 3);
    EXPECT_EQ(delivery.prompt_tokens, 7);
    EXPECT_FALSE(delivery.counted_chunks);
    EXPECT_EQ(delivery.first_token_seconds, 1);
    EXPECT_EQ(delivery.last_token_seconds, 2);
  }
}

TEST(StreamedAnswer, AnErrorEventDisqualifiesTheAnswer) {
  StreamedAnswer answer(1, 3);
  answer.read(kFirst, 1);
  EXPECT_THAT(error_of([&] { answer.read("data: {\"error\":{\"message\":\"full\"}}\n", 2); }),
              HasSubstr("broke off: full"));
}

}  // namespace
}  // namespace plait::cli
