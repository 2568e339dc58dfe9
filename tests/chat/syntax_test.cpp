// Learning from a template how its model writes. A template prints a past turn as its model was
// trained to write a new one, so all that it prints must be read back, and be allowed.
#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "base/json.h"
#include "chat/rig.h"
#include "support/files.h"
#include "text/chat_template.h"
#include "text/syntax/pieces.h"

namespace plait::chat {
namespace {

const std::vector<std::string> kTurnEnds = {
    "<|im_end|>", "</s>",         "<|eot_id|>",      "<｜end▁of▁sentence｜>",   "<|call|>",
    "[e~[",       "<SPECIAL_12>", "<|end_of_text|>", "<|END_OF_TURN_TOKEN|>",   "<|tool_response>",
    "<|return|>", "\n<|end|>",    "<turn|>",         "<|START_OF_TURN_TOKEN|>", "<|eot|>"};

text::ChatTemplate public_template(const std::filesystem::path& path) {
  return text::ChatTemplate::from_file(path, {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
}

// The keys are sorted, since their order means nothing.
std::string calls_in(const std::vector<ToolCall>& calls) {
  std::string text;
  for (const ToolCall& call : calls) {
    text += call.name + nlohmann::json::parse(call.arguments_json, nullptr, false).dump();
  }
  return text;
}

Message read_back(const std::shared_ptr<const AnswerForm>& form, std::string_view answer) {
  const std::string whole = parsed(form, {answer});
  EXPECT_EQ(parsed(form, characters_of(answer)), whole);
  for (size_t cut = 0; cut < answer.size(); cut += 1 + answer.size() / 16) {
    if ((answer[cut] & 0xC0) == 0x80) continue;
    EXPECT_EQ(parsed(form, {answer.substr(0, cut), answer.substr(cut)}), whole);
  }
  AnswerParser parser(form);
  ParsedAnswer result;
  parser.push(answer, result);
  parser.finish(result);
  Message message{.content = result.content, .reasoning_content = result.reasoning};
  for (const ParsedAnswer::Call& call : result.calls) {
    message.tool_calls.push_back({"", call.name, call.arguments});
  }
  return message;
}

std::vector<Message> sample_turns() {
  const auto calling = [](const std::vector<std::pair<const char*, const char*>>& calls) {
    Message turn{"assistant", ""};
    for (const auto& [name, arguments] : calls) {
      turn.tool_calls.push_back(
          {"abcdefgh" + std::to_string(turn.tool_calls.size()), name, arguments});
    }
    return turn;
  };
  std::vector<Message> turns = {
      calling({{"f", R"({"u": 3, "m": null, "b": true, "n": -1.5, "s": "12", "e": "2"})"}}),
      calling(
          {{"f",
            R"x({"s": " a \"é\" 'b'\n\\n} ]) </parameter> </arg_value>, <tool_call> ```\n"})x"}}),
      calling(
          {{"f",
            R"({"long": "a\nb", "p": "c\nd", "day": "2026-02-28", "u": "e\nf", "any": "g\nh"})"}}),
      calling(
          {{"f",
            R"({"o": {"z": [null, false, {"k": "x,\"y\"}\n"}], "a": {}}, "l": [[], "1", 2], "s": ""})"}}),
      calling({{"g", "{}"}}),
      calling({{"f", R"({"n": 1})"}, {"g", "{}"}, {"f", R"({"s": "last"})"}}),
      calling({{"g", R"({"x": [1]})"}}),
      calling({{"g", R"({"x": "y"})"}}),
      {.role = "assistant", .content = "Words.", .reasoning_content = "Thought."}};
  turns[6].content = "Words.";
  turns[7].reasoning_content = "Thought.";
  return turns;
}

// Gives how many of the sample turns the template printed whole.
int check_template(const text::ChatTemplate& chat, const text::AnswerSyntax& syntax) {
  Conversation conversation{{{"user", "Question"}}, R"([{"type": "function", "function":
      {"name": "f", "description": "A", "parameters": {"type": "object", "properties": {}}}}])"};
  conversation.template_kwargs_json = R"({"enable_thinking": true, "thinking": true})";
  const std::string prompt = chat.render_exact(conversation);
  conversation.add_generation_prompt = false;
  std::map<std::pair<Thinking, bool>, grammar::Network> grammars;
  int checked = 0;
  for (const Message& turn : sample_turns()) {
    conversation.messages.resize(1);
    conversation.messages.push_back(turn);
    std::string whole;
    try {
      whole = chat.render_exact(conversation);
    } catch (const RequestError&) {
      continue;  // Llama takes one call a turn.
    }
    const size_t question = whole.rfind("Question");
    size_t start =
        question +
        text::common_start(whole.substr(question), prompt.substr(prompt.rfind("Question"))).size();
    const std::string_view role = "<|CHATBOT_TOKEN|>";  // Command R+ has a turn in between.
    if (whole.compare(start, role.size(), role) == 0) start += role.size();
    std::string answer = whole.substr(start);
    for (const std::string& end : kTurnEnds) answer = answer.substr(0, answer.find(end));
    const auto if_printed = [&](const char* text) {
      return answer.find(text) == std::string::npos ? "" : text;
    };
    // gpt-oss prints only the first call. Nemotron Nano 2 gives the content a turn of its own.
    if (turn.tool_calls.size() > 1 && answer.find("last") == std::string::npos) continue;
    if (whole.find("Words.\n<SPECIAL_12>") != std::string::npos) continue;
    SCOPED_TRACE(answer);
    ++checked;

    for (const bool is_required : {false, true}) {
      if (is_required && turn.content != "") continue;
      ToolUse use = usual_tools();
      use.is_required = is_required;
      const auto form = std::make_shared<const AnswerForm>(
          answer_form(syntax, whole.substr(0, start), use, false));
      const Message read = read_back(form, answer);
      EXPECT_EQ(calls_in(read.tool_calls), calls_in(turn.tool_calls));
      // gpt-oss prints the content of a call's turn as its thought.
      if (syntax.next_message.empty() || turn.tool_calls.empty()) {
        EXPECT_EQ(*read.content, if_printed("Words."));
        EXPECT_EQ(*read.reasoning_content, if_printed("Thought."));
      }
      const std::pair key(form->thinking, is_required);
      if (!grammars.contains(key)) grammars[key] = grammar_of(*form);
      EXPECT_TRUE(is_allowed(grammars[key], answer)) << "required: " << is_required;
    }
  }
  return checked;
}

TEST(LearnedSyntax, ReadsBackAndAllowsWhatEachPublicTemplatePrints) {
  std::set<std::string> listed;
  int learned = 0;
  for (const char* name : {"chat-templates", "more-chat-templates"}) {
    const auto folder = test::shared_data(name);
    SKIP_WITHOUT(folder);
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      SCOPED_TRACE(file.path().stem().string());
      const text::ChatTemplate chat = public_template(file.path());
      const text::AnswerSyntax syntax = text::learn_syntax(chat);
      if (syntax.origin == text::SyntaxOrigin::listed) listed.insert(file.path().stem().string());
      learned += syntax.origin == text::SyntaxOrigin::learned ? 1 : 0;
      if (chat.mentions("tool_calls")) {
        EXPECT_NE(syntax.origin, text::SyntaxOrigin::taught);
        EXPECT_GE(check_template(chat, syntax), 7);
      }
    }
  }
  EXPECT_GE(learned, 25);
  EXPECT_THAT(listed, testing::ElementsAre("LFM2-8B-A1B", "ibm-granite-granite-3.3-2B-Instruct",
                                           "openai-gpt-oss-120b"));
}

TEST(LearnedSyntax, ReadsBackAndAllowsEachKindOfSyntax) {
  const Json templates = small_templates();
  for (const auto& entry : templates.items()) {
    SCOPED_TRACE(entry.key());
    const auto answer = entry.value()["answer"].get<std::string>();
    const auto form = form_of(entry.key());
    EXPECT_EQ(calls_in(read_back(form, answer).tool_calls),
              std::string(R"(f{"n":1.5,"o":{"a":[null,"x"]},"s":"a \"b\"\n"})") +
                  (entry.key() == "harmony" ? "" : "g{}"));
    for (const bool is_strict : {false, true}) {
      ToolUse use = usual_tools();
      use.tools[0].is_strict = is_strict;
      const grammar::Network network = grammar_of(answer_form(form->syntax, "", use, false));
      EXPECT_TRUE(is_allowed(network, answer));
      EXPECT_TRUE(is_allowed(network, "No call."));
      EXPECT_FALSE(is_allowed(network, std::string(answer).replace(answer.find("1.5"), 3, "[1]")));
    }
    const AnswerForm none = answer_form(form->syntax, "", {.forbids_calls = true}, false);
    EXPECT_FALSE(is_allowed(none, answer));
    EXPECT_TRUE(is_allowed(none, "No call."));
  }
}

TEST(LearnedSyntax, ReadsMessagesThatAreAddressedToTheModelItselfAndToTheUser) {
  const std::string answer =
      " to=self<|message|>Hm.<|eom|><|start|>assistant to=user<|message|>Set to=7.";
  const auto form = form_of("atem");
  EXPECT_EQ(parsed(form, characters_of(answer)), "(Hm.)Set to=7.");
  EXPECT_TRUE(is_allowed(*form, answer));
}

TEST(LearnedSyntax, LetsABareStringHoldALineWithItsClosingTagUnlessTheCallIsStrict) {
  const auto call = [](const std::string& value) {
    return "<tool_call>\n<function=f>\n<parameter=s>\n" + value +
           "\n</parameter>\n</function>\n</tool_call>";
  };
  const auto form = form_of("parameter tags");
  const std::string answer = call("a\n</parameter>\nb");
  EXPECT_EQ(parsed(form, characters_of(answer)), R"(|f{"s": "a\n</parameter>\nb"})");
  const grammar::Network network = grammar_of(*form);
  EXPECT_TRUE(is_allowed(network, answer));
  EXPECT_FALSE(is_allowed(network, call("a\n</parameter>\n<param=n>")));
  ToolUse use = usual_tools();
  use.tools[0].is_strict = true;
  EXPECT_FALSE(is_allowed(answer_form(form->syntax, "", use, false), answer));
}

TEST(LearnedSyntax, KnowsWhatSomeTemplatesOnlyDescribe) {
  const auto folder = test::shared_data("more-chat-templates");
  SKIP_WITHOUT(folder);
  const char* const cases[][3] = {
      {"ibm-granite-granite-3.3-2B-Instruct",
       R"(<|tool_call|>[{"name": "f", "arguments": {"n": 1}}])", R"(|f{"n": 1})"},
      {"ibm-granite-granite-3.3-2B-Instruct",
       R"(<|tool_call|>[{"arguments": {"n": 1}, "name": "f"}, {"arguments": {}, "name": "g"}])",
       R"(|f{"n":1}|g{})"},
      {"ibm-granite-granite-3.3-2B-Instruct", "<think>a</think><response>b</response>", "(a)b"},
      {"../chat-templates/Kimi-K2-Instruct",
       "<|tool_calls_section_begin|><|tool_call_begin|>functions.g:12<|tool_call_argument_begin|>{}"
       "<|tool_call_end|><|tool_calls_section_end|>",
       "|g{}"},
      {"LFM2-8B-A1B", R"(<|tool_call_start|>[f(s="a", b=True), g()]<|tool_call_end|>Wait.)",
       R"(Wait.|f{"s": "a", "b": true}|g{})"},
      {"mistralai-Ministral-3-14B-Reasoning-2512", "[THINK]a[/THINK]b[TOOL_CALLS]g[ARGS]{}",
       "(a)b|g{}"},
      {"unsloth-Apriel-1.5",
       "Here are my reasoning steps:\na\n[BEGIN FINAL RESPONSE]\nb\n[END FINAL RESPONSE]", "(a)b"}};
  for (const auto& [name, answer, wanted] : cases) {
    const text::AnswerSyntax syntax =
        text::learn_syntax(public_template(folder / (std::string(name) + ".jinja")));
    const auto form =
        std::make_shared<const AnswerForm>(answer_form(syntax, "", usual_tools(), false));
    EXPECT_EQ(parsed(form, characters_of(answer)), wanted);
    EXPECT_TRUE(is_allowed(*form, answer)) << answer;
    if (const text::CallPrinter print = syntax.printer()) {
      const ToolCall call{"", "f", R"({"n": 1})"};
      EXPECT_EQ(parsed(form, {print({&call, 1}).text()}), R"(|f{"n": 1})");
    }
  }
}

TEST(LearnedSyntax, ShowsTheSpecialTokensThatItSpellsButNoneThatEndsAnAnswer) {
  const auto source = small_templates()["name in id"]["template"].get<std::string>();
  const text::AnswerSyntax syntax = text::learn_syntax(text::ChatTemplate::from_source(source, {}),
                                                       {{"<think>", "<a>", "<|user|>"}, {"</cs>"}});
  EXPECT_THAT(syntax.calls.close, testing::ElementsAre("</c>"));
  EXPECT_THAT(answer_form(syntax, "", {}, false).markers(), testing::ElementsAre("<think>"));
  EXPECT_THAT(answer_form(syntax, "", usual_tools(), true).markers(), testing::ElementsAre("<a>"));
}

}  // namespace
}  // namespace plait::chat
