// What is decided about the hub without asking it: names, GGUF choices and waits. Downloads are
// tested in tests/e2e/test_hub.py.
#include <gmock/gmock.h>

#include "formats/gguf/file_choice.h"
#include "formats/hub/model_name.h"
#include "formats/hub/retry.h"
#include "support/errors.h"

namespace plait::formats {
namespace {

std::string shortest_name(const std::string& text) {
  const auto name = hub::parse_model_name(text, "https://mirror.example/hf");
  return name ? name->to_string() : "none";
}

TEST(ModelName, TakesNamesAndLinksAsPeoplePasteThem) {
  const std::pair<const char*, const char*> cases[] = {
      {"a/b", "a/b"},
      {" a/b/\n", "a/b"},
      {"a/b@main", "a/b"},
      {"a/b@v1.0:Q8_0", "a/b@v1.0:Q8_0"},
      {"a/b:Q8_0@v1.0", "a/b@v1.0:Q8_0"},
      {"a/b@my/branch", "a/b@my/branch"},
      {"a/b:dir/x@y.gguf", "a/b:dir/x@y.gguf"},
      {"models/b", "models/b"},
      {"HF://a/b:Q8_0", "a/b:Q8_0"},
      {"hf://models/a/b@refs/pr/3/x.gguf", "a/b@refs/pr/3:x.gguf"},
      {"hf://a/b@my%2Fbranch/config.json", "a/b@my/branch"},
      {"hf://hf.co/a/b", "a/b"},
      {"hf.co/a/b:Q4_K_M", "a/b:Q4_K_M"},
      {"hf.co/a/b:latest", "a/b"},
      {"https://huggingface.co/a/b", "a/b"},
      {"HTTP://www.HuggingFace.co/a/b.git", "a/b"},
      {"https://huggingface.co/a/b/?library=transformers#usage", "a/b"},
      {"https://huggingface.co/a/b/discussions/4", "a/b"},
      {"https://huggingface.co/a/b?show_file_info=dir%2Fx.gguf", "a/b:dir/x.gguf"},
      {"https://huggingface.co/a/b/tree/main:Q8_0", "a/b:Q8_0"},
      {"https://huggingface.co/a/b/tree/refs%2Fpr%2F3", "a/b@refs/pr/3"},
      {"https://huggingface.co/a/b/tree/v2/Q8_0/", "a/b@v2/Q8_0"},
      {"https://huggingface.co/a/b/commit/12fd25f", "a/b@12fd25f"},
      {"https://huggingface.co/a/b/blob/v2/model.safetensors", "a/b@v2"},
      {"https://huggingface.co/a/b/blob/main/step-9/config.json", "a/b/step-9"},
      {"https://huggingface.co/a/b/resolve/main/x%2By.gguf?download=true", "a/b:x+y.gguf"},
      {"https://mirror.example/hf/a/b/tree/v2", "a/b@v2"},
      {"https://huggingface.co.example/a/b", "none"},
      {"https://other.example/a/b", "none"},
      {"https://huggingface.co/a", "none"},
      {"a/b/c", "none"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(shortest_name(text), expected) << text;
}

TEST(ModelName, RefusesWhatWouldRunAnotherModelOrLeaveTheCache) {
  const std::pair<const char*, const char*> cases[] = {
      {"https://huggingface.co/datasets/a/b", "is not a model"},
      {"https://huggingface.co/a/b/blob/main/model.fp16.safetensors", "by itself"},
      {"https://huggingface.co/a/b/blob/main/x.gguf:Q8_0", "leave out its type"},
      {"a/b@", "is not the name of a branch"},
      {"a/b@../../x", "is not the name of a branch"},
      {"a/b@%2Fetc", "is not the name of a branch"},
      {"hf.co/a/b/tree/%2E%2E", "is not the name of a branch"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT(test::error_of([&] { shortest_name(each.first); }), testing::HasSubstr(each.second))
        << each.first;
  }
}

std::string choice_among(const std::vector<std::string>& files, std::string_view type) {
  return gguf::choose_file("a/X-GGUF", gguf::model_files_among(files), type);
}

TEST(GgufChoice, FindsTheTypeInEachPublishersNames) {
  struct Case {
    const char* type;
    std::vector<std::string> files;  // The last is the right one.
  };
  const Case cases[] = {
      {"Q4_K_M", {"X.i1-Q4_K_S.gguf", "X.imatrix.gguf", "X.i1-Q4_K_M.gguf"}},
      {"Q4_K_M", {"README.md", "model-q4_k_m.gguf"}},
      {"Q4_K_XL", {"Y-Q4_K_M.gguf", "Y-UD-Q4_K_XL.gguf"}},
      {"Q4_K_M", {"Y-UD-Q4_K_M.gguf", "Y-Q4_K_M.gguf"}},
      {"UD-Q4_K_M", {"Y-Q4_K_M.gguf", "Y-UD-Q4_K_M.gguf"}},
      {"f16", {"mmproj-Y-F16.gguf", "Y-BF16.gguf", "Y-F16.gguf"}},
      {"Q4_0", {"Y-Q4_0_4_4.gguf", "Y-qat-q4_0-Q8_0.gguf", "Y-qat-q4_0-Q4_0.gguf"}},
      {"Q8_0", {"Q8_0/Y-00002-of-00009.gguf", "Q8_0/Y-00001-of-00009.gguf"}},
      {"Q8_0", {"y-q8_0-00001-of-00002.gguf", "y-q8_0.gguf"}},
      {"", {"Y-Q2_K.gguf", "Y-Q8_0.gguf", "mtp-Y-Q4_K_M.gguf", "Y-Q4_K_M-imatrix.gguf"}},
      {"", {"Y-Q2_K.gguf", "Y-Q8_0.gguf"}},
      {"", {"mmproj-model-f16.gguf", "gemma-3-4b-it-q4_0.gguf"}},
  };
  for (const Case& each : cases) EXPECT_EQ(choice_among(each.files, each.type), each.files.back());
}

TEST(GgufChoice, NamesTheChoicesInPlaceOfGuessing) {
  const auto refusal = [](const std::vector<std::string>& files, std::string_view type) {
    return test::error_of([&] { choice_among(files, type); });
  };
  EXPECT_THAT(refusal({"Y-Q2_K.gguf", "Y-IQ4_XS.gguf"}, ""),
              testing::HasSubstr(R"(It has "IQ4_XS", "Q2_K".)"));
  EXPECT_THAT(refusal({"Y-Q4_K_M.gguf"}, "Q4_K"), testing::HasSubstr("no file of the type Q4_K."));
  EXPECT_THAT(refusal({"7b-Q4_K_M.gguf", "13b-Q4_K_M.gguf"}, ""),
              testing::HasSubstr("several files of the type Q4_K_M"));
}

TEST(Backoff, WaitsAsHuggingfaceHubDoes) {
  hub::Backoff backoff;
  std::vector<std::int64_t> waits;
  while (const auto wait = backoff.next_wait(hub::NetworkError("busy"), true)) {
    waits.push_back(wait->count());
  }
  EXPECT_THAT(waits, testing::ElementsAre(1000, 2000, 4000, 8000, 8000));
}

TEST(Backoff, ReadsHowLongTheServerAsksFor) {
  const auto seconds = [](const std::map<std::string, std::string>& headers) {
    return hub::requested_wait({429, headers}).value_or(std::chrono::seconds(-1)).count();
  };
  EXPECT_EQ(seconds({{"retry-after", "120"}}), 120);
  EXPECT_EQ(seconds({{"retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"},
                     {"date", "Wed, 21 Oct 2015 07:27:30 GMT"}}),
            30);
  EXPECT_EQ(seconds({{"ratelimit", R"("api"; r=0; t=55)"}, {"retry-after", "1"}}), 55);
  EXPECT_EQ(seconds({{"ratelimit", R"("api";r=3;t=55)"}}), -1);
  EXPECT_EQ(seconds({{"retry-after", "soon"}}), -1);
}

}  // namespace
}  // namespace plait::formats
