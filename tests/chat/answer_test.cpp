// Taking answers apart as they arrive.
#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "chat/rig.h"

namespace plait::chat {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

void expect_cases(const std::shared_ptr<const AnswerForm>& form, const Cases& cases) {
  for (const auto& [text, wanted] : cases) {
    EXPECT_EQ(parsed(form, {text}), wanted) << text;
    EXPECT_EQ(parsed(form, characters_of(text)), wanted) << text;
  }
}

TEST(AnswerParser, SetsThinkingApartOnlyAtTheStart) {
  expect_cases(form_of("hermes"), {{"\n<think>\n a \n\nb\n</think>\n\n c \n", "(a \n\nb)c \n"},
                                   {"<think>\n\n</think>\n\nc", "c"},
                                   {"<think>cut </thi", "(cut </thi)"},
                                   {"[THINK]a[/THINK]b", "(a)b"},
                                   {" a<think>b</think> ", " a<think>b</think> "},
                                   {" <thin", " <thin"},
                                   {" \n", " \n"}});
  expect_cases(form_of("hermes", "assistant\n<think>\n"),
               {{"a</think>b", "(a)b"}, {"<think>a</think>b", "(a)b"}, {"a", "(a)"}});
}

TEST(AnswerParser, ReadsHermesCalls) {
  expect_cases(
      form_of("hermes"),
      {{"Oh.\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"\\\"}</tool_call>\\\\\"}}\n"
        "</tool_call>\n<tool_call>{\"name\":\"g\",\"parameters\":{}}</tool_call>\nDone.\n",
        "Oh.\nDone.|f{\"s\": \"\\\"}</tool_call>\\\\\"}|g{}"},
       {R"(<tool_call>{"arguments": {"n": 1}, "name": "f"}</tool_call>)", R"(|f{"n":1})"},
       {R"(<tool_call>{"name": "f", "arguments": "{\"n\": 1}"}</tool_call>)", R"(|f{"n":1})"},
       {R"(<tool_call>[{"name": "g"}, {"name": "g", "arguments": {}}]</tool_call>)", "|g{}|g{}"},
       {R"(<tool_call>{"name": "g", "arguments": {}</tool_call> Hi)", "Hi|g{}"},
       {R"(<tool_call>{"name": "g", "arguments": {}}</tool_c)", "|g{}"},
       {R"(<tool_call>{"name": "f", "arguments": {"s": "é)", R"(|f{"s": "é...)"}});
}

TEST(AnswerParser, ReadsLlamaCallsAtTheStartOrAfterTheirTag) {
  const std::string call = R"({"name": "f", "parameters": {"n": 1}})";
  expect_cases(form_of("bare json"),
               {{call + "; " + call + "\n" + call, R"(|f{"n": 1}|f{"n": 1}|f{"n": 1})"},
                {"Oh. <|python_tag|>" + call, R"(Oh.|f{"n": 1})"},
                {R"({"type": "function", "name": "g", "parameters": {}})", "|g{}"},
                {"As in " + call, "As in " + call}});
}

TEST(AnswerParser, ReadsBothOfMistralsForms) {
  for (const char* syntax : {"name and id", "json list"}) {
    expect_cases(form_of(syntax),
                 {{R"([TOOL_CALLS] [{"name": "f", "arguments": {"n": 1}, "id": "abcdefghi"}, )"
                   R"({"name": "g", "arguments": {}}])",
                   R"(|f{"n": 1}|g{})"},
                  {R"(Oh.[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{"n": 1}[TOOL_CALLS]g[ARGS]{})",
                   R"(Oh.|f{"n": 1}|g{})"}});
  }
}

TEST(AnswerParser, TypesXmlParametersByTheirSchema) {
  const auto call = [](const char* key, const char* value) {
    return fmt::format(
        "<tool_call>\n<function=f>\n<parameter={}>\n{}\n</parameter>\n</function>\n</tool_call>",
        key, value);
  };
  expect_cases(form_of("parameter tags"),
               {{call("s", "1"), R"(|f{"s": "1"})"},
                {call("s", "\n \"a\"\n"), R"(|f{"s": "\n \"a\"\n"})"},
                {call("s", ""), R"(|f{"s": ""})"},
                {call("n", "1.5"), R"(|f{"n": 1.5})"},
                {call("n", "many"), R"(|f{"n": "many"})"},
                {call("b", "True"), R"(|f{"b": true})"},
                {call("o", R"({"a": [null]})"), R"(|f{"o": {"a": [null]}})"},
                {call("e", "2"), R"(|f{"e": "2"})"},
                {call("m", "2") + call("m", "None"), R"(|f{"m": "2"}|f{"m": null})"},
                {call("p", "12") + call("p", R"("12")"), R"(|f{"p": "12"}|f{"p": "\"12\""})"},
                {call("s", "a</parameter> b"), R"(|f{"s": "a</parameter> b"})"},
                {"<tool_call><function=g></function></tool_call>", "|g{}"},
                {"<tool_call><function=g>\n{\"a\": 1}\n</function></tool_call>", R"(|g{"a": 1})"},
                {"<tool_call><function=f><parameter=n>1</parameter><parameter=s>a b",
                 R"(|f{"n": 1, "s": "a b...)"}});
}

TEST(AnswerParser, ReadsHarmonysChannels) {
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  expect_cases(
      form_of("harmony"),
      {{thought + thought + "<|channel|>final<|message|>Hi", "(Hm.\nHm.)Hi"},
       {thought + " to=functions.g<|channel|>commentary json<|message|>{}<|call|>", "(Hm.)|g{}"},
       {"<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>commentary "
        "to=functions.f <|constrain|>json<|message|>{\"s\": \"<|end|>\"}",
        "Wait.|f{\"s\": \"<|end|>\"}"},
       {thought + "<|channel|>fin", "(Hm.)"},
       {"to", "to"}});
}

TEST(AnswerParser, LeavesWhatOnlyLooksLikeACallAsItIs) {
  for (const char* syntax : {"hermes", "parameter tags", "bare json", "name and id", "harmony"}) {
    for (const std::string text :
         {"Use <tool_call> or [TOOL_CALLS] or <|python_tag|> ", " <tool_ca", "[TOOL_CALLS]f",
          R"(<tool_call>{"name": "h", "arguments": {}}</tool_call>)", R"({"name": "f"} )",
          R"( {"name": "h", "parameters": {}})", R"(<tool_call> {"name": "f", "argu)",
          R"(<tool_call>{"arguments": {"n": 1)", "<tool_call>\n<function=h>\n</function>"}) {
      expect_cases(form_of(syntax), {{text, text}});
    }
  }
}

TEST(AnswerParser, FindsNoCallInsideFormattedContent) {
  const std::string call = "<tool_call><function=g></function></tool_call>";
  expect_cases(form_of("parameter tags", "", true),
               {{"<think>a</think>b" + call, "(a)b" + call}, {call, "|g{}"}});
  expect_cases(form_of("hermes", "", true), {{"<think>a</think>", "<think>a</think>"}});
}

TEST(AnswerParser, GivesTheSameHoweverTheTextIsCut) {
  const std::vector<std::string> scraps = {"<think>",
                                           "</think>",
                                           "<tool_call>",
                                           "</tool_call>",
                                           "<|python_tag|>",
                                           "[TOOL_CALLS]",
                                           "f[ARGS]",
                                           "[CALL_ID]a",
                                           R"({"name": "f", "arguments": {)",
                                           R"({"name":"g")",
                                           R"(, "id": "a")",
                                           R"({"parameters": {})",
                                           "<tool_call>\n<function=f>",
                                           "<parameter=s>",
                                           "<parameter=n>",
                                           "</parameter>",
                                           "</function>",
                                           "<|channel|>",
                                           "analysis<|message|>",
                                           "<|message|>",
                                           "<|end|>",
                                           " to=functions.f",
                                           "{",
                                           "}",
                                           "}}",
                                           "[",
                                           "]",
                                           ",",
                                           ";",
                                           "\"",
                                           "\\",
                                           "<",
                                           "\n",
                                           " ",
                                           "é",
                                           "1",
                                           std::string(300, ' ')};
  std::vector<std::shared_ptr<const AnswerForm>> forms;
  std::vector<std::string> answers;
  const Json templates = small_templates();
  for (const auto& entry : templates.items()) {
    const std::string& chat = entry.key();
    forms.insert(forms.end(), 4, form_of(chat));
    forms.insert(forms.end(), {form_of(chat, "<think>"), form_of(chat, "", true)});
    answers.resize(forms.size(), entry.value()["answer"].get<std::string>());
  }
  std::mt19937 random(1);
  int with_calls = 0;
  for (int round = 0; round < 2400; ++round) {
    const auto& form = forms[round % forms.size()];
    std::string text = random() % 2 == 0 ? "" : "<think>";
    const std::string& good = answers[round % forms.size()];
    for (const std::string_view character : characters_of(good)) {
      if (random() % 100 == 0) break;
      if (random() % 60 == 0) text += scraps[random() % scraps.size()];
      text += character;
    }
    while (random() % 12 != 0) text += scraps[random() % scraps.size()];
    std::vector<std::string_view> deltas;
    for (const std::string_view character : characters_of(text)) {
      if (deltas.empty() || random() % (character == " " ? 20 : 2) == 0) {
        deltas.push_back(character);
      } else {
        deltas.back() = {deltas.back().data(), deltas.back().size() + character.size()};
      }
    }
    const std::string whole = parsed(form, {text});
    ASSERT_EQ(parsed(form, deltas), whole) << text;
    with_calls += whole.find("|f{") == std::string::npos ? 0 : 1;
  }
  EXPECT_GT(with_calls, 300);
}

// Each of these would take minutes if what is held back were scanned again for every delta.
TEST(AnswerParser, HoldsLongStretchesBackWithoutRereadingThem) {
  const std::string spaces(1 << 20, ' ');
  for (const std::string start : {"", "<think>a", "<tool_call>", R"(<tool_call>{"arguments":)",
                                  "<tool_call><function=f><parameter=n>"}) {
    std::vector<std::string_view> deltas(1 << 14, std::string_view(spaces).substr(0, 64));
    deltas.insert(deltas.begin(), start);
    deltas.emplace_back("a");
    EXPECT_THAT(parsed(form_of("parameter tags"), deltas), testing::HasSubstr(spaces + "a"));
  }
}

TEST(AnswerParser, TakesACallThatEndsTheThinkingButNotOneRehearsedInIt) {
  const std::string call = "<tool_call>\n<function=g>\n</function>\n</tool_call>";
  const auto form = form_of("parameter tags", "<think>\n");
  const Cases cases = {{"Hm.\n" + call, "(Hm.)|g{}"},
                       {"Hm.\n" + call + "\n" + call + "\n</think>\n\n", "(Hm.)|g{}|g{}"},
                       {call + " or " + call, "(" + call + " or)|g{}"},
                       {call + " No.</think>Hi", "(" + call + " No.)Hi"},
                       {call + "</think>Hi", "(" + call + ")Hi"},
                       {"<tool_call><function=f><parameter=s>a</think>" + call,
                        "(<tool_call><function=f><parameter=s>a)|g{}"}};
  expect_cases(form, cases);
  for (const auto& [text, wanted] : cases) EXPECT_TRUE(is_allowed(*form, text)) << text;

  AnswerParser cut(form);
  ParsedAnswer answer;
  cut.push(call, answer);
  cut.finish(answer, /*is_cut=*/true);
  EXPECT_EQ(answer.reasoning, call);

  // No grammar has checked a thought, so a strict tool's arguments are checked afterwards.
  const std::string wrong = "<tool_call><function=f><parameter=n>x</parameter></function>";
  auto strict = std::make_shared<AnswerForm>(*form);
  strict->tool_use.tools[0].is_strict = true;
  expect_cases(strict, {{wrong, "(" + wrong + ")"}});
}

TEST(AnswerParser, KeepsTheFirstSpaceOfAContinuedAnswer) {
  for (const auto& [start, wanted] : Cases{{"So", " a</think>b"}, {"<think>So", "( a)b"}}) {
    auto form = std::make_shared<AnswerForm>(*form_of("hermes"));
    continue_answer(*form, start);
    expect_cases(form, {{" a</think>b", wanted}});
  }
}

TEST(AnswerParser, ReadsLiteralsThatAreNotJson) {
  expect_cases(form_of("python"),
               {{R"x(<calls>f(n = 1, o={'a': (True, None,)}, s='it\'s\x41)')</calls>)x",
                 R"x(|f{"n": 1, "o": {"a": [true, null]}, "s": "it'sA)"})x"}});
}

}  // namespace
}  // namespace plait::chat
