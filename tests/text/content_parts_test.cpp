// Templates get content parts where they take them, and every image reaches the prompt.
#include "text/content_parts.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>

#include "support/errors.h"
#include "support/files.h"
#include "text/chat_template.h"

namespace plait::text {
namespace {

// A digit stands for the image of that number.
MarkedMessage pictured(const char* role, std::string_view content) {
  MarkedMessage message{role, MarkedText()};
  const Author author = message.role == "assistant" ? Author::assistant : Author::user;
  for (const char sign : content) {
    message.content->append(sign >= '0' && sign <= '9' ? image_mark(sign - '0')
                                                       : MarkedText({sign}, author));
  }
  return message;
}

// Each image's marker comes out as its number, in braces.
std::string shown(const ChatTemplate& chat, std::vector<MarkedMessage> messages,
                  const std::string& token = "<image>") {
  std::string text;
  chat.render_marked({.messages = std::move(messages), .image_marker = {token, token + '\n'}})
      .for_each_run([&](std::string_view run, Origin origin) {
        text += image_at(origin) ? fmt::format("{{{}}}", *image_at(origin)) : std::string(run);
      });
  return text;
}

ChatTemplate template_of_turns(const std::string& content) {
  return ChatTemplate::from_source(
      "{% for m in messages %}{{ m.role }}: " + content + "|{% endfor %}", {});
}

const std::string kOnlyLists =
    "{% for p in m.content | selectattr('type', 'equalto', 'image') %}<image>{% endfor %}"
    "{% for p in m.content | selectattr('type', 'equalto', 'text') %}{{ p.text }};{% endfor %}";

TEST(ContentParts, ATemplateThatTakesOnlyListsGetsThemForPlainTextToo) {
  const ChatTemplate chat = template_of_turns(kOnlyLists);
  EXPECT_EQ(chat.render({{{"system", "a"}, {"user", "b"}, {"assistant", "c"}}}),
            "system: a;|user: b;|assistant: c;|");
  EXPECT_EQ(shown(chat, {pictured("user", "a0b1"), pictured("assistant", "c")}),
            "user: {0}{1}a;b;|assistant: c;|");
}

TEST(ContentParts, ATemplateThatTakesOnlyStringsGetsTheMarkerInTheText) {
  for (const char* content : {"{{ m.content }}", "{{ m.content + '' }}{# text #}",
                              "{{ m.content | string }}{# text #}"}) {
    EXPECT_EQ(shown(template_of_turns(content), {pictured("user", "a0b")}), "user: a{0}\nb|");
  }
}

TEST(ContentParts, AMarkerThatAUserTypesIsNoImage) {
  EXPECT_EQ(shown(template_of_turns(kOnlyLists), {pictured("user", "<image>0")}),
            "user: {0}<image>;|");
}

TEST(ContentParts, AnImageMovesToTheUserFromARoleThatCannotShowIt) {
  const ChatTemplate chat =
      template_of_turns("{% if m.content is string %}{{ m.content }}{% elif m.role == 'user' %}" +
                        kOnlyLists + "{% endif %}");
  EXPECT_EQ(shown(chat, {pictured("system", "a0b"), pictured("user", "c1"),
                         pictured("assistant", "d"), pictured("tool", "2"), pictured("tool", "e")}),
            "system: a\nb|user: {0}{1}c;|assistant: d|tool: The image follows.|tool: e|user: {2}|");
  EXPECT_EQ(shown(chat, {pictured("user", "a"), pictured("assistant", "0b")}),
            "user: {0}a;|assistant: b|");
}

TEST(ContentParts, AResultKeepsItsOwnFormWhereTurnsMustAlternate) {
  const ChatTemplate chat = ChatTemplate::from_file(
      test::shared_data("chat-templates") / "Mistral-Small-3.2-24B-Instruct-2506.jinja",
      {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
  std::vector<MarkedMessage> messages = {
      pictured("user", "ask"),
      {.role = "assistant", .tool_calls = {{"abcdefghi", "f", "{}"}}},
      pictured("tool", "got0")};
  messages.back().tool_call_id = "abcdefghi";
  EXPECT_THAT(shown(chat, messages, "[IMG]"),
              testing::EndsWith("[TOOL_CONTENT]got[/TOOL_RESULTS]</s>[INST]{0}[/INST]"));
}

TEST(ContentParts, AnImageThatNoRepairShowsIsAnError) {
  const ChatTemplate chat = template_of_turns("{{ m.content | replace('<image>', '') }}");
  EXPECT_THAT(test::error_of([&] { shown(chat, {pictured("user", "0")}); }),
              testing::HasSubstr("does not write <image> once for each image"));
}

TEST(ContentParts, EveryPublicTemplateShowsEveryImageOnceWhateverItsRole) {
  const std::map<std::string, std::string> tokens = {
      {"Qwen3.5-4B", "<|image_pad|>"},
      {"google-gemma-3-it", "<start_of_image>"},
      {"google-gemma-4-31B-it", "<|image|>"},
      {"Mistral-Small-3.2-24B-Instruct-2506", "[IMG]"}};
  for (const auto& file :
       std::filesystem::directory_iterator(test::shared_data("chat-templates"))) {
    const ChatTemplate chat =
        ChatTemplate::from_file(file.path(), {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
    std::vector<MarkedMessage> messages = {
        pictured("system", "0sys"),
        pictured("user", "ask1more2"),
        pictured("assistant", "said3"),
        pictured("user", "4"),
        {.role = "assistant", .tool_calls = {{"abcdefghi", "f", "{}"}}},
        pictured("tool", "got5")};
    messages.back().tool_call_id = "abcdefghi";
    const auto own = tokens.find(file.path().stem().string());
    const std::string prompt = shown(chat, messages, own == tokens.end() ? "<image>" : own->second);
    SCOPED_TRACE(file.path().string() + '\n' + prompt);
    size_t at = 0;
    for (const char* part : {"ask", "{1}", "more", "{2}", "said", "{3}", "{4}", "got", "{5}"}) {
      ASSERT_NE(at = prompt.find(part, at), prompt.npos) << part;
    }
    EXPECT_THAT(prompt, testing::HasSubstr("{0}"));
    EXPECT_THAT(prompt, testing::Not(testing::HasSubstr("'type': 'text'")));
  }
}

}  // namespace
}  // namespace plait::text
