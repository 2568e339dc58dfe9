// What the C API promises beyond what the Python package's tests show.
#include <gmock/gmock.h>

#include <array>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "plait/plait.h"
#include "support/files.h"

namespace {

using testing::HasSubstr;

constexpr const char* kShort = R"({"prompt": "Once", "max_tokens": 2})";
constexpr const char* kEndless = R"({"prompt": "Once", "ignore_eos": true, "n": 8})";

class CApi : public testing::Test {
 protected:
  CApi() { plait_set_log_level("warning"); }
  ~CApi() override { plait_engine_free(engine_); }

  plait_status load() {
    const std::string model = plait::test::fixture("models/llama").generic_string();
    return plait_engine_load(engine_, (R"({"threads": 1, "model": ")" + model + "\"}").c_str());
  }

  using Answer = std::unique_ptr<plait_answer, decltype(&plait_answer_free)>;
  Answer request(const char* body, uint64_t tag = 0) {
    plait_answer* answer = nullptr;
    EXPECT_EQ(plait_engine_request(engine_, "/v1/completions", body, tag, &answer), PLAIT_OK)
        << plait_error_message();
    return {answer, plait_answer_free};
  }

  static plait_status next(const Answer& answer, int timeout_ms, std::string* text = nullptr) {
    char* json = nullptr;
    const plait_status status = plait_answer_next(answer.get(), timeout_ms, &json);
    EXPECT_EQ(json != nullptr, status == PLAIT_OK);
    if (text && json) *text = json;
    plait_string_free(json);
    return status;
  }

  plait_engine* engine_ = plait_engine_new();
};

TEST_F(CApi, ALoadThatFailedCanBeTriedAgainAndOneThatWorkedCannot) {
  for (const char* options : {"", "[]", R"({"threads": "many"})", R"({"threads": [1]})", "{}"}) {
    EXPECT_EQ(plait_engine_load(engine_, options), PLAIT_USAGE_ERROR) << options;
  }
  EXPECT_THAT(plait_error_message(), HasSubstr("No model"));
  EXPECT_EQ(plait_engine_abort_request(engine_, 1), PLAIT_USAGE_ERROR);
  EXPECT_EQ(load(), PLAIT_OK);
  EXPECT_EQ(load(), PLAIT_USAGE_ERROR);
}

TEST_F(CApi, NullAndUnknownArgumentsAreErrors) {
  ASSERT_EQ(load(), PLAIT_OK);
  plait_answer* answer = nullptr;
  char* json = nullptr;
  EXPECT_EQ(plait_engine_request(nullptr, "/v1/completions", kShort, 0, &answer),
            PLAIT_USAGE_ERROR);
  EXPECT_EQ(plait_engine_request(engine_, "/v1/completions", kShort, 0, nullptr),
            PLAIT_USAGE_ERROR);
  EXPECT_EQ(plait_engine_request(engine_, "/v1/images", kShort, 0, &answer), PLAIT_USAGE_ERROR);
  EXPECT_THAT(plait_error_message(), HasSubstr("/v1/images"));
  EXPECT_EQ(plait_engine_query(engine_, "/health", nullptr, &json), PLAIT_USAGE_ERROR);
  EXPECT_EQ(plait_answer_next(nullptr, 0, &json), PLAIT_USAGE_ERROR);
  EXPECT_EQ(plait_set_log_level("loud"), PLAIT_USAGE_ERROR);
  plait_answer_cancel(nullptr);
  plait_answer_free(nullptr);
  plait_engine_free(nullptr);
}

TEST_F(CApi, EachThreadHasItsOwnLastError) {
  ASSERT_EQ(load(), PLAIT_OK);
  EXPECT_EQ(plait_engine_add_request(engine_, 1, R"({"prompt": "a", "top_p": 7})"),
            PLAIT_REQUEST_ERROR);
  std::thread([] { plait_set_log_level("loud"); }).join();
  EXPECT_STREQ(plait_error_field(), "top_p");
}

TEST_F(CApi, AnEngineIsDrivenInOneWayOnly) {
  ASSERT_EQ(load(), PLAIT_OK);
  const Answer answer = request(kShort);
  char* json = nullptr;
  EXPECT_EQ(plait_engine_step(engine_, &json), PLAIT_USAGE_ERROR);
  EXPECT_EQ(next(answer, -1), PLAIT_OK);
  EXPECT_EQ(next(answer, -1), PLAIT_END);
}

TEST_F(CApi, AnswersOutliveTheirEngine) {
  ASSERT_EQ(load(), PLAIT_OK);
  const Answer finished = request(kShort, 7);
  const Answer unfinished = request(kEndless);
  std::array<uint64_t, 4> tags{};
  size_t count = 0;
  ASSERT_EQ(plait_engine_wait(engine_, tags.data(), tags.size(), &count), PLAIT_OK);
  EXPECT_EQ(count, 1);
  EXPECT_EQ(tags[0], 7);
  EXPECT_EQ(next(unfinished, 0), PLAIT_PENDING);

  plait_engine_free(std::exchange(engine_, nullptr));
  std::string text;
  EXPECT_EQ(next(finished, 0, &text), PLAIT_OK);
  EXPECT_THAT(text, HasSubstr(R"("completion_tokens":2)"));
  EXPECT_EQ(next(unfinished, 0), PLAIT_ERROR);
  EXPECT_THAT(plait_error_message(), HasSubstr("closed"));
}

TEST_F(CApi, CancellingWakesTheReader) {
  ASSERT_EQ(load(), PLAIT_OK);
  const Answer answer = request(kEndless);
  std::thread reader([&] { EXPECT_EQ(next(answer, -1), PLAIT_END); });
  plait_answer_cancel(answer.get());
  reader.join();
}

TEST_F(CApi, ClosingEndsTheCallsOfEveryThread) {
  ASSERT_EQ(load(), PLAIT_OK);
  const Answer first = request(kShort);
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&] {
      plait_answer* answer = nullptr;
      while (plait_engine_request(engine_, "/v1/completions", kShort, 0, &answer) == PLAIT_OK) {
        next(Answer(answer, plait_answer_free), -1);
      }
      EXPECT_EQ(plait_engine_abort_request(engine_, 1), PLAIT_ENGINE_FAILURE);
    });
  }
  threads.emplace_back([&] {
    uint64_t tag = 0;
    size_t count = 0;
    EXPECT_EQ(plait_engine_wait(engine_, &tag, 1, &count), PLAIT_END);
  });
  EXPECT_EQ(next(first, -1), PLAIT_OK);
  plait_engine_close(engine_);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
