// The API as WebAssembly drives it, with no thread.
#include "api/pump.h"

#include <gmock/gmock.h>

#include "api/service.h"
#include "base/json.h"
#include "support/files.h"

namespace plait::api {
namespace {

class PumpTest : public testing::Test {
 protected:
  static Engine tiny_engine() {
    return Engine({.model = test::fixture("models/llama").string(), .device = "cpu", .threads = 1});
  }

  Pump::AnswerId start(std::string_view body) {
    return pump_.start(*std::ranges::find(task_routes(), Route::completions, &TaskRoute::route),
                       body);
  }

  // Gives each answer's text, once it has ended.
  std::map<Pump::AnswerId, std::string> run_to_end() {
    std::map<Pump::AnswerId, std::string> open;
    std::map<Pump::AnswerId, std::string> ended;
    while (pump_.has_work()) {
      for (const auto& [id, news] : pump_.step()) {
        for (const std::string& chunk : news.chunks) open[id] += text_of(chunk);
        if (news.has_ended) ended[id] = open[id];
      }
    }
    return ended;
  }

  static std::string text_of(std::string_view chunk) {
    return parse_json(chunk, "The chunk")["choices"][0]["text"].get<std::string>();
  }

  Engine engine_ = tiny_engine();
  engine::Runtime runtime_{engine_, "tiny"};
  Pump pump_{runtime_};
};

TEST_F(PumpTest, AnswersAsTheServiceDoesAndForgetsWhatIsCancelled) {
  constexpr const char* kWhole = R"({"prompt": "Once", "seed": 1, "max_tokens": 9})";
  const auto whole = start(kWhole);
  const auto streamed = start(R"({"prompt": "Once", "seed": 1, "max_tokens": 9, "stream": true})");
  const auto endless = start(R"({"prompt": "Once", "ignore_eos": true, "n": 4})");
  EXPECT_THROW(start(R"({"prompt": "Once", "top_p": 7})"), RequestError);
  pump_.cancel(endless);

  Engine other = tiny_engine();
  const std::string expected =
      text_of(*Service(other, "tiny").start(Route::completions, kWhole)->next());
  EXPECT_THAT(run_to_end(), testing::ElementsAre(testing::Pair(whole, expected),
                                                 testing::Pair(streamed, expected)));
  EXPECT_EQ(runtime_.ledger()->used(), 0U);
}

}  // namespace
}  // namespace plait::api
