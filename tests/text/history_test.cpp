// Any history and any list of tools reaches the prompt, whole, through every public template.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/json.h"
#include "support/errors.h"
#include "support/files.h"
#include "text/chat_clock.h"
#include "text/chat_template.h"

namespace plait::text {
namespace {

using testing::HasSubstr;
using testing::Not;

const std::string kNoError = test::error_of([] {});

ChatTemplate public_template(const std::filesystem::path& path) {
  return ChatTemplate::from_file(path, {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
}

std::vector<std::filesystem::path> public_templates() {
  std::vector<std::filesystem::path> paths;
  for (const char* folder : {"chat-templates", "more-chat-templates"}) {
    for (const auto& file : std::filesystem::directory_iterator(test::shared_data(folder))) {
      paths.push_back(file.path());
    }
  }
  std::ranges::sort(paths);
  return paths;
}

// Makes what the APIs allow, in any order. Each of its texts is unlike all others.
class RandomChat {
 public:
  explicit RandomChat(int seed) : random_(seed), is_wild_(seed % 2 == 1) {
    Json tools = Json::array();
    for (int count = pick(3); count > 0; --count) tools.push_back(tool());
    if (!tools.empty()) conversation.tools_json = tools.dump();
    if (pick(2) == 0) say("system");
    if (!is_wild_) say("user");
    for (int count = 1 + pick(5); count > 0; --count) is_wild_ ? add_anything() : add_exchange();
    if (pick(4) == 0) conversation.template_kwargs_json = R"({"enable_thinking": false})";
  }

  Conversation conversation;
  std::vector<std::string> texts;  // All that must be in the prompt.
  bool has_results_in_order = true;

 private:
  int pick(int choices) { return static_cast<int>(random_() % choices); }

  std::string word() { return texts.emplace_back(fmt::format("w{}x", 1000 + texts.size())); }

  // No sign of it needs an escape in JSON.
  std::string text() {
    constexpr const char* kTraps[] = {"</think>",       "<think>", "<|channel|>final<|message|>",
                                      "<|channel>",     "a/think", "</tool_response>",
                                      "é 你好 {{ x }}", "[/THINK]"};
    word();
    if (is_wild_ && pick(4) == 0) texts.back() += fmt::format(" {} end", kTraps[pick(8)]);
    return texts.back();
  }

  Json schema(int depth) {
    Json result = Json::object();
    switch (pick(!is_wild_ ? 2 : depth > 1 ? 7 : 10)) {
      case 0:
        result = {{"type", "string"}};
        break;
      case 1:
        result = {{"type", "integer"}};
        break;
      case 2:
        result = {{"type", Json::array({"string", "null"})}};
        break;
      case 3:
        result = {{"type", "integer"}, {"enum", {1, 2}}, {"default", 1}};
        break;
      case 4:
        result = {{"type", "array"}};
        break;
      case 5:
        break;
      case 6:
        return true;
      case 7:
        result = {{"type", "array"}, {"items", schema(depth + 1)}};
        break;
      case 8:
        result["anyOf"] = {schema(depth + 1), {{"type", "null"}}};
        break;
      default:
        result = object(depth + 1);
    }
    if (!is_wild_ || pick(2) == 0) result["description"] = text();
    return result;
  }

  Json object(int depth) {
    Json result = {{"type", "object"}, {"properties", Json::object()}};
    for (int count = pick(3); count > 0; --count) {
      const std::string name = is_wild_ && count == 1 && pick(4) == 0 ? "description" : word();
      result["properties"][name] = schema(depth);
      if (pick(2) == 0) result["required"].push_back(name);
    }
    return result;
  }

  Json tool() {
    Json function = {{"name", word()}};
    if (!is_wild_ || pick(2) == 0) function["description"] = text();
    if (!is_wild_ || pick(4) > 0) function["parameters"] = object(0);
    return {{"type", "function"}, {"function", function}};
  }

  std::string arguments() {
    switch (is_wild_ ? pick(8) : 7) {
      case 0:
        return R"({"cut": ")" + text();
      case 1:
        return "null";
      case 2:
        return "";
      case 3:
        return Json::array({text()}).dump();
      case 4:
        return Json(text()).dump();
      default:
        break;
    }
    const std::string key = word();
    return Json{{key, text()}, {"n", {1, nullptr}}}.dump();
  }

  std::string id() {
    const int number = ++ids_;
    const int kind = is_wild_ ? pick(4) : 0;
    return kind == 0   ? fmt::format("id{:07}", number)
           : kind == 1 ? fmt::format("toolu_{}", number)
           : kind == 2 ? "call_0"
                       : "";
  }

  Message& say(const char* role) {
    Message& message = conversation.messages.emplace_back(Message{role});
    const int kind = is_wild_ ? pick(8) : 2;
    if (kind > 0 || message.role != "assistant") message.content = kind < 2 ? "" : text();
    if (message.role == "assistant" && pick(3) == 0) message.reasoning_content = "A thought";
    return message;
  }

  void add_calls() {
    Message& turn =
        pick(2) == 0 ? say("assistant") : conversation.messages.emplace_back(Message{"assistant"});
    for (int count = 1 + pick(3) / 2; count > 0; --count) {
      turn.tool_calls.push_back({id(), word(), arguments()});
    }
    std::vector<ToolCall> calls = turn.tool_calls;
    if (is_wild_ && pick(4) == 0) calls.pop_back();
    if (calls.size() > 1 && pick(2) == 0) {
      std::ranges::reverse(calls);
      has_results_in_order = false;
    }
    if (is_wild_ && pick(6) == 0) say("user");
    for (const ToolCall& call : calls) say("tool").tool_call_id = call.id;
  }

  void add_exchange() {
    if (pick(2) == 0) return add_calls();
    say("assistant");
    say("user");
  }

  void add_anything() {
    constexpr const char* kRoles[] = {"user", "user", "assistant", "system", "developer"};
    const int kind = pick(8);
    if (kind < 5) {
      say(kRoles[kind]);
    } else if (kind == 5) {
      say("tool").tool_call_id = id();
      has_results_in_order = false;
    } else {
      add_calls();
    }
  }

  std::mt19937 random_;
  bool is_wild_;  // Otherwise it keeps to what a careful client sends.
  int ids_ = 0;
};

TEST(History, ReachesThePromptWholeAndIsAdaptedOnlyIfItMustBe) {
  SKIP_WITHOUT(test::shared_data("more-chat-templates"));
  const char* wanted = std::getenv("PLAIT_HISTORIES");
  const int count = wanted != nullptr ? std::atoi(wanted) : 24;
  const std::chrono::system_clock::time_point now;
  int seed = 0;
  int exact = 0;
  for (const auto& path : public_templates()) {
    const ChatTemplate chat = public_template(path);
    for (int round = 0; round < count; ++round) {
      const RandomChat random(++seed);
      SCOPED_TRACE(fmt::format("{}, seed {}", path.filename().string(), seed));
      const auto first_lost = [&](const std::string& prompt) {
        for (const std::string& text : random.texts) {
          if (prompt.find(text) == std::string::npos) return text;
        }
        return std::string();
      };
      std::string prompt;
      ASSERT_EQ(test::error_of([&] { prompt = chat.render(random.conversation, now); }), kNoError);
      ASSERT_EQ(first_lost(prompt), "") << prompt;
      ASSERT_THAT(prompt, Not(HasSubstr("\x7F")));
      ASSERT_THAT(prompt, Not(testing::ContainsRegex("(user|assistant|tool|system): (w1|\n)")))
          << "No public template needs the last resort.";

      std::string own;
      if (seed % 2 == 1 || !random.has_results_in_order) continue;
      if (test::error_of([&] { own = chat.render_exact(random.conversation, now); }) != kNoError)
        continue;
      if (!first_lost(own).empty()) continue;
      ASSERT_EQ(prompt, own);
      ++exact;
    }
  }
  EXPECT_GT(exact, seed / 10);
}

class Adapting : public testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT(test::shared_data("more-chat-templates")); }

  static std::string prompt(std::string_view name, std::vector<Message> messages,
                            std::string tools = "") {
    return public_template(test::shared_data(fmt::format("chat-templates/{}.jinja", name)))
        .render({std::move(messages), std::move(tools)});
  }

  static Message calling(std::vector<ToolCall> calls, std::optional<std::string> text = {}) {
    return {.role = "assistant", .content = std::move(text), .tool_calls = std::move(calls)};
  }

  static Message result(const char* id, const char* text) {
    return {.role = "tool", .content = text, .tool_call_id = id};
  }

  const Message ask_{"user", "Q"};
};

TEST_F(Adapting, KeepsTwoSystemMessages) {
  EXPECT_THAT(prompt("Qwen3.5-4B", {{"system", "A"}, {"system", "B"}, ask_}),
              HasSubstr("system\nA\n\nB<|im_end|>\n<|im_start|>user\nQ<"));
  EXPECT_THAT(prompt("google-gemma-3-it",
                     {{"system", "A"}, ask_, {"assistant", "R"}, {"system", "B"}, ask_}),
              HasSubstr("user\nA\n\nQ<end_of_turn>\n<start_of_turn>model\nR<end_of_turn>\n"
                        "<start_of_turn>user\nB\n\nQ<"));
  EXPECT_EQ(
      prompt("mistralai-Mistral-Nemo-Instruct-2407", {{"system", "A"}, ask_, {"system", "B"}}),
      "<s>[INST]A\n\nQ\n\nB[/INST]");
}

TEST_F(Adapting, KeepsCallsInTheTemplatesSyntaxWhateverTheirArguments) {
  EXPECT_THAT(
      prompt("Qwen3.5-4B", {ask_, calling({{"a", "f", R"({"x": "cu)"}, {"b", "g", "null"}})}),
      HasSubstr("<function=f>\n<parameter=arguments>\n{\"x\": \"cu\n</parameter>\n</function>\n"
                "</tool_call>\n<tool_call>\n<function=g>\n</function>"));
}

TEST_F(Adapting, PutsTextBeforeItsCallAndGivesIdsTheirShape) {
  EXPECT_THAT(
      prompt("Mistral-Small-3.2-24B-Instruct-2506", {ask_,
                                                     calling({{"toolu_1", "f", "{}"}}, "I look."),
                                                     result("toolu_1", "R"),
                                                     {"user", "More"}}),
      testing::ContainsRegex(
          R"(Q\[/INST]I look\.)"
          "\n"
          R"(\[TOOL_CALLS]f\[CALL_ID][0-9a-f]{9}\[ARGS]\{\}</s>)"
          R"(\[TOOL_RESULTS][0-9a-f]{9}\[TOOL_CONTENT]R\[/TOOL_RESULTS]</s>\[INST]More)"));
}

TEST_F(Adapting, PairsEachResultWithItsCall) {
  const std::vector<Message> messages = {ask_, calling({{"a", "f", "{}"}, {"b", "g", "{}"}}),
                                         result("b", "of g"), result("a", "of f")};
  EXPECT_THAT(prompt("Qwen-Qwen2.5-7B-Instruct", messages),
              HasSubstr("of f\n</tool_response>\n<tool_response>\nof g"));
  EXPECT_THAT(prompt("openai-gpt-oss-120b", messages),
              HasSubstr(R"(functions.g to=assistant<|channel|>commentary<|message|>"of g")"));
}

TEST_F(Adapting, LeavesCallsAndResultsToATemplateThatKeepsAQueueOfThem) {
  EXPECT_THAT(
      prompt("Kimi-K2-Instruct", {ask_, calling({{"a", "f", "{}"}, {"b", "g", "{}"}}),
                                  result("b", "of g"), result("a", "of f")}),
      testing::ContainsRegex("Return of functions.f:0\nof f.*Return of functions.g:1\nof g"));
}

TEST(ChatTemplate, ChangesAListOnlyIfNothingElseHasIt) {
  const auto output = [](const std::string& source) {
    return ChatTemplate::from_source(source, {}).render_exact({{{"user", "A"}}});
  };
  EXPECT_EQ(output("{% set l = [] %}{% for i in range(4) %}{% set _ = l.append(i) %}{% endfor %}"
                   "{{ l.pop() }}{{ l.pop(0) }}{{ l.append(l | length) }}{{ l }}"),
            "30None[1, 2, 2]");
  for (const char* source : {"{% set a = [] %}{% set b = a %}{{ b.append(1) }}{{ a }}",
                             "{% set a = [] %}{{ a.append(a) }}", "{% set a = [] %}{{ a.pop() }}",
                             "{% set a = {} %}{{ a.pop(1) }}", "{{ missing.pop() }}"}) {
    EXPECT_THAT(test::error_of([&] { output(source); }), HasSubstr("cannot render")) << source;
  }
}

TEST_F(Adapting, DropsThinkingButNotWhatOnlyMentionsItsTag) {
  const auto after = [&](const char* answer) {
    return prompt("Qwen-Qwen3-0.6B", {ask_, {"assistant", answer}, ask_});
  };
  EXPECT_THAT(after("<think>Hm</think>Yes"), HasSubstr("assistant\nYes<"));
  EXPECT_THAT(after("Write </think> last"), HasSubstr("assistant\nWrite </think> last<"));
}

TEST_F(Adapting, LeavesASwitchToTheTemplate) {
  EXPECT_THAT(prompt("HuggingFaceTB-SmolLM3-3B", {{"system", "/no_think"}, ask_}),
              testing::EndsWith("user\nQ<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"));
}

TEST_F(Adapting, TeachesToolsInTheSyntaxThatTheTemplatePrints) {
  const std::string tools = R"([{"type": "function", "function": {"name": "f"}}])";
  EXPECT_THAT(
      prompt("deepseek-ai-DeepSeek-V3.1", {ask_}, tools),
      HasSubstr("like this:\n<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>the_name<｜tool▁sep｜>"));
  EXPECT_THAT(prompt("google-gemma-3-it", {ask_}, tools), HasSubstr("like this:\n<tool_call>"));
}

TEST_F(Adapting, TellsAModelWithoutToolsToGoOnAfterResultsUnlessTheUserSpeaks) {
  std::vector<Message> messages = {ask_, calling({{"a", "f", "{}"}, {"b", "g", "{}"}}),
                                   result("a", "A"), result("b", "B")};
  EXPECT_THAT(
      prompt("google-gemma-3-it", messages),
      HasSubstr("A\n</tool_response>\n\n<tool_response>\nB\n</tool_response>\n\nContinue."));
  messages.push_back(ask_);
  EXPECT_THAT(prompt("google-gemma-3-it", messages), HasSubstr("B\n</tool_response>\n\nQ<"));
}

TEST(ChatClock, StandsStillWhileAChatIsUnderWay) {
  using std::chrono::minutes;
  const ChatClock::Time start = std::chrono::system_clock::now();
  const Conversation opening = {{{"user", "A"}}};
  const Conversation later = {{{"user", "A"}, {"assistant", "B"}, {"user", "C"}}};
  const Conversation another = {{{"user", "D"}, {"assistant", "B"}, {"user", "C"}}};
  ChatClock clock;
  EXPECT_EQ(clock.time_for(opening, start), start);
  EXPECT_EQ(clock.time_for(later, start + minutes(50)), start);
  EXPECT_EQ(clock.time_for(another, start + minutes(60)), start + minutes(60));
  EXPECT_EQ(clock.time_for(later, start + minutes(100)), start);
  EXPECT_EQ(clock.time_for(later, start + minutes(170)), start + minutes(170));
  EXPECT_EQ(clock.time_for(opening, start + minutes(171)), start + minutes(171));
}

TEST(History, BecomesATranscriptForATemplateThatShowsOneMessage) {
  EXPECT_EQ(ChatTemplate::from_source("[{{ messages[-1].content }}]", {})
                .render({{{"user", "A"}, {"assistant", "B"}, {"user", "C"}}}),
            "[user: A\n\nassistant: B\n\nuser: C]");
}

}  // namespace
}  // namespace plait::text
