// Chat templates: agreement with transformers, roles, discovery, and hostile templates.
#include "text/chat_template.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <ctime>
#include <random>
#include <sstream>

#include "base/file.h"
#include "base/json.h"
#include "support/errors.h"
#include "support/files.h"

namespace plait::text {
namespace {

using test::error_of;
using testing::AllOf;
using testing::HasSubstr;

const SpecialTokenTexts kTokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
const Conversation kQuestion = {{{"user", "What is the weather?"}}};
const std::string kEcho = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}";

Json expected(const std::string& name) {
  return read_json_file(test::fixture("chat_templates/" + name));
}

// When the fixtures were rendered, by the local clock.
std::chrono::system_clock::time_point fixture_time() {
  std::tm parts{.tm_sec = 7,
                .tm_min = 5,
                .tm_hour = 9,
                .tm_mday = 1,
                .tm_mon = 2,
                .tm_year = 125,
                .tm_isdst = -1};
  return std::chrono::system_clock::from_time_t(std::mktime(&parts));
}

std::string render(std::string_view source, const Conversation& conversation = kQuestion) {
  return ChatTemplate::from_source(source, kTokens).render(conversation, fixture_time());
}

std::string failure(std::string_view source, const Conversation& conversation = kQuestion) {
  try {
    return "rendered " + render(source, conversation);
  } catch (const RequestError& error) {
    return error.field() + ": " + error.what();
  } catch (const Error& error) {
    return error.what();
  }
}

std::string repeated(std::string_view text, int count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

std::string crc32(std::string_view text) {
  std::uint32_t crc = ~0U;
  for (const unsigned char byte : text) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1) * 0xEDB88320U;
  }
  return fmt::format("{:08x}", ~crc);
}

Conversation to_conversation(const Json& messages, Json settings) {
  Conversation result{.add_generation_prompt = settings["add_generation_prompt"]};
  if (settings.contains("tools")) result.tools_json = settings["tools"].dump();
  settings.erase("tools");
  settings.erase("add_generation_prompt");
  result.template_kwargs_json = settings.dump();
  for (const Json& message : messages) {
    const auto text = [&](const char* key) {
      return message.contains(key) ? std::optional(message[key].get<std::string>()) : std::nullopt;
    };
    result.messages.push_back({message["role"], text("content"), text("name"), text("tool_call_id"),
                               text("reasoning_content")});
    for (const Json& call : message.value("tool_calls", Json::array())) {
      result.messages.back().tool_calls.push_back(
          {call["id"], call["function"]["name"], call["function"]["arguments"].dump()});
    }
  }
  return result;
}

TEST(ChatTemplate, RendersSnippetsAndRaisesAsTransformersDoes) {
  const Json snippets = expected("snippets.json");
  for (const auto& snippet : snippets.items()) {
    const std::string outcome = failure(snippet.key());
    if (snippet.value().is_null()) {
      EXPECT_THAT(outcome, HasSubstr("line 1: ")) << snippet.key();
    } else {
      EXPECT_EQ(outcome, "rendered " + snippet.value().get<std::string>()) << snippet.key();
    }
  }
}

TEST(ChatTemplate, RendersEveryPublicTemplateAsTransformersDoes) {
  SKIP_WITHOUT(test::shared_data("more-chat-templates"));
  const Json histories = expected("histories.json");
  const Json settings = expected("settings.json");
  const Json outcomes = expected("outcomes.json");
  for (const auto& file : outcomes.items()) {
    const auto chat = ChatTemplate::from_file(test::shared_data(file.key()), kTokens);
    std::istringstream hashes(file.value().get<std::string>());
    for (const auto& history : histories.items()) {
      for (const auto& setting : settings.items()) {
        std::string wanted;
        hashes >> wanted;
        std::string got = "raises";
        const std::string error = error_of([&] {
          got = crc32(
              chat.render_exact(to_conversation(history.value(), setting.value()), fixture_time()));
        });
        EXPECT_EQ(got, wanted) << file.key() << ' ' << history.key() << ' ' << setting.key() << ' '
                               << error;
      }
    }
  }
}

TEST(ChatTemplate, ContinuesTheFinalMessageAsTransformersDoes) {
  SKIP_WITHOUT(test::shared_data("more-chat-templates"));
  const Json continued = expected("continued.json");
  for (const auto& file : continued.items()) {
    const auto chat = ChatTemplate::from_file(test::shared_data(file.key()), kTokens);
    for (const auto& start : file.value().items()) {
      const Conversation conversation{
          .messages = {kQuestion.messages[0], {"assistant", start.key()}},
          .continue_final_message = true};
      const std::string prompt = chat.render(conversation, fixture_time());
      if (start.value() == "raises") {
        EXPECT_THAT(prompt, testing::EndsWith(start.key())) << file.key();
      } else {
        EXPECT_EQ(crc32(prompt), start.value()) << file.key() << '\n' << prompt;
      }
    }
  }
}

TEST(ChatTemplate, TreatsDeveloperAsSystemUnlessTheTemplateKnowsIt) {
  const Conversation chat = {{{"developer", "A"}, {"user", "B"}, {"developer", "C"}}};
  EXPECT_EQ(render(kEcho, chat), "<system>A<user>B<system>C");
  EXPECT_EQ(render("{% set known = 'developer' %}" + kEcho, chat),
            "<developer>A<user>B<developer>C");
}

TEST(ChatTemplate, KeepsDeveloperMessagesThatTheTemplateHasNoPlaceFor) {
  const std::string one_system =
      "{% for m in messages if m.role != 'system' or m == messages[0] %}"
      "<{{ m.role }}>{{ m.content }}{% endfor %}";
  EXPECT_EQ(render(one_system, {{{"system", "A"},
                                 {"developer", "B"},
                                 {"user", "C"},
                                 {"assistant", "D"},
                                 {"developer", "E"},
                                 {"user", "F"}}}),
            "<system>A\n\nB<user>C<assistant>D<user>E\n\nF");
}

TEST(ChatTemplate, FoldsSystemIntoTheUserTurnIfTheTemplateRefusesOrDropsIt) {
  for (const std::string& source :
       {"{{ raise_exception('no') if messages[0].role == 'system' }}" + kEcho,
        "{% set messages = messages | rejectattr('role', 'eq', 'system') %}" + kEcho}) {
    EXPECT_EQ(render(source, {{{"system", "A"}, {"user", "B"}}}), "<user>A\n\nB");
    EXPECT_EQ(render(source, {{{"developer", "A"}}}), "<user>A");
  }
}

TEST(ChatTemplate, PassesArgumentsAsAnObjectWhereThatCanWork) {
  const auto calling = [](const std::string& arguments) {
    return Conversation{{{.role = "assistant", .tool_calls = {{"id", "f", arguments}}}}};
  };
  const std::string arguments = "messages[0].tool_calls[0].function.arguments";
  const std::string as_json = "{{ " + arguments + " | tojson }}";
  EXPECT_EQ(render(as_json, calling(R"({"b":"é<","a":1})")), R"({"b": "é<", "a": 1})");
  EXPECT_EQ(render(as_json, calling("")), "{}");
  EXPECT_EQ(render(as_json, calling("{cut")), "\"{cut\"");
  EXPECT_EQ(render("{{ '>' + " + arguments + " }}", calling(R"({"a":1})")), R"(>{"a":1})");
}

TEST(ChatTemplate, AcceptsATurnWithoutContent) {
  EXPECT_EQ(render("{{ messages[0].content is defined }}", {{{"assistant"}}}), "False");
  EXPECT_EQ(render("{{ '>' + messages[0].content }}", {{{"assistant"}}}), ">");
}

TEST(ChatTemplate, NamesTheFieldAndTheLineAtFault) {
  EXPECT_THAT(failure("a\n\n{{ raise_exception('Roles must alternate') }}"),
              AllOf(HasSubstr("messages: "), HasSubstr("line 3: Roles must alternate")));
  EXPECT_THAT(failure("a\n{% if %}"), HasSubstr("line 2: expected an expression"));
  EXPECT_THAT(failure(kEcho, {}), HasSubstr("messages: Give at least one"));
  for (const char* tools : {"[", "{}", "[1]"}) {
    EXPECT_THAT(failure(kEcho, {kQuestion.messages, tools}), testing::StartsWith("tools: "));
  }
  for (const char* keywords : {"{", "[]", R"({"messages": []})"}) {
    EXPECT_THAT(failure(kEcho, {kQuestion.messages, "", keywords}),
                testing::StartsWith("chat_template_kwargs: "));
  }
}

TEST(ChatTemplate, IsFoundInEachOfItsPlacesInOrder) {
  const test::TempDir model;
  const auto found = [&](const Conversation& conversation) {
    const auto chat = ChatTemplate::find(model.path(), kTokens);
    return chat ? chat->render(conversation) : "none";
  };
  const Conversation with_tools = {kQuestion.messages, "[{}]"};
  EXPECT_EQ(found(kQuestion), "none");
  model.write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_EQ(found(kQuestion), "none");
  model.write("tokenizer_config.json", R"({"chat_template": [
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]})");
  EXPECT_EQ(found(kQuestion), "listed");
  EXPECT_EQ(found(with_tools), "tools");
  model.write("chat_template.json", R"({"chat_template": "json"})");
  EXPECT_EQ(found(with_tools), "json");
  model.write("chat_template.jinja", "\xEF\xBB\xBF{{ bos_token }}\r\njinja\r\n");
  EXPECT_EQ(found(kQuestion), "<s>\njinja");
  model.write("additional_chat_templates/tool_use.jinja", "additional");
  EXPECT_EQ(found(with_tools), "additional");
}

TEST(ChatTemplate, AModelsBrokenTemplateFailsOnlyChats) {
  for (const char* config : {R"({"chat_template": "{% if"})", R"({"chat_template": [1]})",
                             R"({"chat_template": 1})", "{"}) {
    const test::TempDir model;
    model.write("tokenizer_config.json", config);
    const auto chat = ChatTemplate::find(model.path(), kTokens);
    ASSERT_TRUE(chat);
    EXPECT_THAT(error_of([&] { chat->render(kQuestion); }), HasSubstr("--chat-template"));
  }
}

TEST(ChatTemplate, RefusesUtf16WithoutAByteOrderMark) {
  std::string wide;
  for (const char byte : kEcho) wide += {byte, '\0'};
  const test::TempDir model;
  model.write("chat_template.jinja", wide);
  EXPECT_THAT(error_of([&] { ChatTemplate::find(model.path(), kTokens)->render(kQuestion); }),
              AllOf(HasSubstr("chat_template.jinja"), HasSubstr("Save it as UTF-8")));
}

TEST(ChatTemplate, AUsersBrokenFileFailsAtOnce) {
  const test::TempDir folder;
  const auto load = [&](std::string_view source) {
    return error_of([&] { ChatTemplate::from_file(folder.write("mine.jinja", source), kTokens); });
  };
  EXPECT_THAT(load("{% for m in messages %}"), AllOf(HasSubstr("mine.jinja"), HasSubstr("endfor")));
  EXPECT_THAT(load(""), HasSubstr("never reads `messages`"));
}

TEST(ChatTemplate, StopsTemplatesThatNeverEnd) {
  EXPECT_THAT(failure("{% if messages[0].content[0] == 'W' %}{% set s = 'a' * 9000000 %}"
                      "{% for i in range(99999) %}{{ s == s }}{% endfor %}{% endif %}"),
              HasSubstr("steps"));
}

TEST(ChatTemplate, CountsTheCopiesOfLargeArgumentsAsSteps) {
  // The first loop leaves about two million steps.
  const auto repeating = [](const std::string& expression) {
    return failure(
        "{% if messages[0].content[0] == 'W' %}{% set s = 'a' * 3000000 %}"
        "{% set many = ('a',) * 100000 %}{% for i in range(950) %}{% set _ = s == s %}{% endfor %}"
        "{% set _ = " +
        expression + " %}{% endif %}");
  };
  EXPECT_EQ(repeating("range(99) | map('string') | list"), "rendered ");
  for (const char* expression : {"range(99) | map('string') | map('indent', s)",
                                 "range(99) | map('tojson', separators=(s, s))",
                                 "([0] * 99) | map('map', 'string', *many)"}) {
    EXPECT_THAT(repeating(expression), HasSubstr("steps")) << expression;
  }
  EXPECT_THAT(repeating(repeated("'a'.startswith(many) and ", 99) + "1"), HasSubstr("steps"));
}

TEST(ChatTemplate, StopsTemplatesThatBlowUp) {
  const auto growing = [](const std::string& start, const std::string& next) {
    return "{% set n = namespace(x=" + start + ") %}{% for i in range(999) %}{% set n.x = " + next +
           " %}{% endfor %}";
  };
  for (const std::string& source : {growing("'a'", "n.x + n.x"), growing("[1]", "n.x + n.x"),
                                    std::string("{{ 'a' * 10 ** 18 }}{{ [1] * 10 ** 18 }}")}) {
    EXPECT_THAT(failure(source), HasSubstr("memory"));
  }
  for (const std::string& source :
       {growing("1", "[n.x]"), growing("1", "[n.x].count"), "{{ " + repeated("(", 9999),
        "{{ " + repeated("not ", 9999), "{{ a" + repeated(".b", 9999), repeated("{% if a %}", 9999),
        std::string("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}")}) {
    EXPECT_THAT(failure(source), HasSubstr("levels deep"));
  }
  EXPECT_THAT(failure("{{ 2 ** 64 }}"), HasSubstr("64 bits"));
  EXPECT_EQ(render(growing("1", "namespace(back=n, next=n.x)") + "done"), "done");
}

TEST(ChatTemplate, GivesTextOrALineForDamagedTemplates) {
  const Json snippets = expected("snippets.json");
  std::mt19937 random(1);
  for (const auto& snippet : snippets.items()) {
    for (int round = 0; round < 30; ++round) {
      std::string source = snippet.key();
      const std::string fragment = source.substr(random() % source.size(), random() % 6);
      const size_t at = random() % source.size();
      source.replace(at, random() % 6, fragment);
      EXPECT_THAT(failure(source), testing::AnyOf(HasSubstr("rendered "), HasSubstr("line ")));
    }
  }
}

}  // namespace
}  // namespace plait::text
