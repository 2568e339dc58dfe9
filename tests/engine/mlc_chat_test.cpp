// MLC's conv_template against the prompts that its rules give.
#include <gmock/gmock.h>

#include "formats/mlc/conversation.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/chat_template.h"

namespace plait::engine {
namespace {

using testing::HasSubstr;

const std::vector<Message> kTurns = {{"user", "Hi"}, {"assistant", "Yes?"}, {"user", "Bye"}};

std::string prompt_of(const std::filesystem::path& file, const Conversation& conversation) {
  const auto source = formats::mlc::make_chat_template(
      file, [](TokenId id) { return "<" + std::to_string(id) + ">"; });
  return text::ChatTemplate::from_source(source.value(), {}).render(conversation);
}

std::string prompt_with(const std::string& members, const Conversation& conversation) {
  const test::TempDir folder;
  const std::string document = R"({"conv_template": {"roles": {"user": "Q", "assistant": "A"},
                                   "seps": [";"], "role_content_sep": ":", )" +
                               members + "}}";
  return prompt_of(folder.write("mlc-chat-config.json", document), conversation);
}

TEST(ConvTemplate, PublishedOnesGiveMlcsPrompts) {
  SKIP_WITHOUT(test::shared_data("configs"));
  EXPECT_EQ(prompt_of(test::shared_data("configs/mlc-readerlm-v2-q4f16_1/mlc-chat-config.json"),
                      {kTurns}),
            "<|im_start|>system\nYou are an AI assistant developed by Jina AI.<|im_end|>\n"
            "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nYes?<|im_end|>\n"
            "<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n");
  EXPECT_EQ(prompt_of(test::shared_data("configs/mlc-phi-3-mini-128k-q4f16_1/mlc-chat-config.json"),
                      {{{"system", "Be brief."}, {"user", "Hi"}}}),
            "<1><|system|>\nBe brief.<|user|>\nHi<|end|>\n<|assistant|>\n");
}

TEST(ConvTemplate, TheFirstTurnMayContinueTheSystemMessage) {
  const std::string rules = R"("add_role_after_system_message": false, "seps": [" ", "</s>"],
                               "role_empty_sep": "=", "system_message": )";
  EXPECT_EQ(prompt_with(rules + R"("[é\"%}\\\t]")", {kTurns}), "[é\"%}\\\t]Hi A:Yes?</s>Q:Bye A=");
  EXPECT_EQ(prompt_with(rules + R"("")", {kTurns}), "Q:Hi A:Yes?</s>Q:Bye A=");
}

TEST(ConvTemplate, OnlyEarlierRepliesLoseTheirReasoning) {
  const Message reply{"assistant", "<think>Hm</think>\n\nNo"};
  const Conversation chat{{kTurns[0], reply, kTurns[2], reply}, "", "", false};
  EXPECT_EQ(prompt_with(R"("strip_reasoning_in_history": true)", chat),
            "Q:Hi;A:No;Q:Bye;A:<think>Hm</think>\n\nNo;");
  EXPECT_THAT(prompt_with(R"("name": "keeps")", chat), HasSubstr("Q:Hi;A:<think>"));
}

TEST(ConvTemplate, ToolsGoToTheLastPlaceForThemOrAreRefused) {
  const Conversation chat{kTurns, R"([{"type": "function", "function": {"name": "f"}}])"};
  EXPECT_EQ(prompt_with(R"("role_templates": {"user": "{user_message}/{function_string}"})", chat),
            R"(Q:Hi/;A:Yes?;Q:Bye/[{"name": "f"}];A)");
  EXPECT_THAT(test::error_of([&] { prompt_with(R"("name": "plain")", chat); }),
              HasSubstr("no place for tools"));
}

TEST(ConvTemplate, ARoleThatItLacksBecomesTheUsersText) {
  const auto prompt_for = [](const char* role) {
    return prompt_with(R"("name": "plain")", {{{role, "7"}}});
  };
  EXPECT_EQ(prompt_for("tool"), "Q:<tool_response>\n7\n</tool_response>;A");
  EXPECT_EQ(prompt_for("critic"), "Q:critic: 7;A");
}

}  // namespace
}  // namespace plait::engine
