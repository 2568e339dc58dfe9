// Taking answers apart, and recognizing from a template how they will be written.
#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "chat/answer_parser.h"
#include "support/files.h"

namespace plait::chat {
namespace {

const std::string kSchemaOfF = R"({"type": "object", "$defs": {"E": {"enum": ["1", "2"]}},
    "properties": {"s": {"type": "string"}, "n": {"type": "number"}, "b": {"type": "boolean"},
                   "o": {"type": "object"}, "e": {"$ref": "#/$defs/E"},
                   "m": {"type": ["string", "null"]}, "p": {"type": "string", "maxLength": 5}}})";

std::shared_ptr<const AnswerForm> form_of(const text::ChatSyntax& syntax,
                                          std::string_view prompt_end = "",
                                          bool is_formatted = false) {
  return std::make_shared<AnswerForm>(
      answer_form(syntax, prompt_end, {.tools = {{"f", kSchemaOfF}, {"g", "{}"}}}, is_formatted));
}

// Gives "(reasoning)content|f{...}|g{...}", with "..." after a call that is cut off.
std::string parsed(const std::shared_ptr<const AnswerForm>& form,
                   const std::vector<std::string_view>& deltas) {
  AnswerParser parser(form);
  std::string reasoning;
  std::string content;
  std::string calls;
  int count = 0;
  const auto join = [&](const ParsedAnswer& part) {
    reasoning += part.reasoning;
    content += part.content;
    for (const ParsedAnswer::Call& call : part.calls) {
      if (!call.name.empty()) ++count;
      EXPECT_EQ(call.index, count - 1);
      calls += (call.name.empty() ? "" : "|") + call.name + call.arguments;
    }
  };
  for (const std::string_view delta : deltas) {
    ParsedAnswer part;
    parser.push(delta, part);
    join(part);
  }
  ParsedAnswer last;
  parser.finish(last);
  join(last);
  if (count > 0 && !parser.has_whole_calls()) calls += "...";
  return (reasoning.empty() ? "" : "(" + reasoning + ")") + content + calls;
}

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (; !text.empty(); text.remove_prefix(characters.back().size())) {
    characters.push_back(text.substr(0, utf8::first_character(text).bytes));
  }
  return characters;
}

using Cases = std::vector<std::pair<std::string, std::string>>;

void expect_cases(const std::shared_ptr<const AnswerForm>& form, const Cases& cases) {
  for (const auto& [text, wanted] : cases) {
    EXPECT_EQ(parsed(form, {text}), wanted) << text;
    EXPECT_EQ(parsed(form, characters_of(text)), wanted) << text;
  }
}

TEST(AnswerParser, SetsThinkingApartOnlyAtTheStart) {
  expect_cases(form_of({}),
               {{"\n<think>\n a \n\nb\n</think>\n\n c \n", "(a \n\nb)c \n"},
                {"<think>\n\n</think>\n\nc", "c"},
                {"<think>cut </thi", "(cut </thi)"},
                {"<think><tool_call>{\"name\":\"g\"}", "(<tool_call>{\"name\":\"g\"})"},
                {" a<think>b</think> ", " a<think>b</think> "},
                {" <thin", " <thin"},
                {" \n", " \n"}});
  expect_cases(form_of({}, "assistant\n<think>\n"),
               {{"a</think>b", "(a)b"}, {"<think>a</think>b", "(a)b"}, {"a", "(a)"}});
}

TEST(AnswerParser, ReadsHermesCalls) {
  expect_cases(
      form_of({CallSyntax::hermes}),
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
  expect_cases(form_of({CallSyntax::llama}),
               {{call + "; " + call + "\n" + call, R"(|f{"n": 1}|f{"n": 1}|f{"n": 1})"},
                {"Oh. <|python_tag|>" + call, R"(Oh.|f{"n": 1})"},
                {R"({"type": "function", "name": "g", "parameters": {}})", "|g{}"},
                {"As in " + call, "As in " + call}});
}

TEST(AnswerParser, ReadsBothOfMistralsForms) {
  for (const CallSyntax syntax : {CallSyntax::mistral, CallSyntax::mistral_list}) {
    expect_cases(form_of({syntax}),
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
  expect_cases(form_of({CallSyntax::qwen_xml}),
               {{call("s", "1"), R"(|f{"s": "1"})"},
                {call("s", "\n \"a\"\n"), R"(|f{"s": "\n \"a\"\n"})"},
                {call("s", ""), R"(|f{"s": ""})"},
                {call("n", "1.5"), R"(|f{"n": 1.5})"},
                {call("n", "many"), R"(|f{"n": "many"})"},
                {call("b", "True"), R"(|f{"b": true})"},
                {call("o", R"({"a": [null]})"), R"(|f{"o": {"a": [null]}})"},
                {call("e", "2"), R"(|f{"e": "2"})"},
                {call("m", "2") + call("m", "None"), R"(|f{"m": "2"}|f{"m": null})"},
                {call("p", "12") + call("p", R"("12")"), R"(|f{"p": "12"}|f{"p": "12"})"},
                {"<tool_call><function=g></function></tool_call>", "|g{}"},
                {"<tool_call><function=g>\n{\"a\": 1}\n</function></tool_call>", R"(|g{"a": 1})"},
                {"<tool_call><function=f><parameter=n>1</parameter><parameter=s>a b",
                 R"(|f{"n": 1, "s": "a b...)"}});
}

TEST(AnswerParser, ReadsHarmonysChannels) {
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  expect_cases(
      form_of({CallSyntax::harmony}),
      {{thought + thought + "<|channel|>final<|message|>Hi", "(Hm.\nHm.)Hi"},
       {thought + " to=functions.g<|channel|>commentary json<|message|>{}<|call|>", "(Hm.)|g{}"},
       {"<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant<|channel|>commentary "
        "to=functions.f <|constrain|>json<|message|>{\"s\": \"<|end|>\"}",
        "Wait.|f{\"s\": \"<|end|>\"}"},
       {"<|channel|>analysis to=python code<|message|>1 + 1", "to=python 1 + 1"},
       {thought + "<|channel|>fin", "(Hm.)"},
       {"to", "to"}});
}

TEST(AnswerParser, LeavesWhatOnlyLooksLikeACallAsItIs) {
  for (const CallSyntax syntax : {CallSyntax::hermes, CallSyntax::qwen_xml, CallSyntax::llama,
                                  CallSyntax::mistral, CallSyntax::harmony}) {
    for (const std::string text :
         {"Use <tool_call> or [TOOL_CALLS] or <|python_tag|> ", " <tool_ca", "[TOOL_CALLS]f",
          R"(<tool_call>{"name": "h", "arguments": {}}</tool_call>)", R"({"name": "f"} )",
          R"( {"name": "h", "parameters": {}})", R"(<tool_call> {"name": "f", "argu)",
          R"(<tool_call>{"arguments": {"n": 1)", "<tool_call>\n<function=h>\n</function>"}) {
      expect_cases(form_of({syntax}), {{text, text}});
    }
  }
}

TEST(AnswerParser, FindsNoCallInsideFormattedContent) {
  const std::string call = R"(<tool_call>{"name": "g"}</tool_call>)";
  expect_cases(form_of({.thinks = true}, "", true),
               {{"<think>a</think>b" + call, "(a)b" + call}, {call, "|g{}"}});
  expect_cases(form_of({}, "", true), {{"<think>a</think>", "<think>a</think>"}});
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
  for (int syntax = 0; syntax < static_cast<int>(CallSyntax::unknown); ++syntax) {
    const text::ChatSyntax chat{static_cast<CallSyntax>(syntax), true};
    forms.insert(forms.end(), 4, form_of(chat));
    forms.insert(forms.end(), {form_of(chat, "<think>"), form_of(chat, "", true)});
  }
  std::mt19937 random(1);
  int with_calls = 0;
  for (int round = 0; round < 3600; ++round) {
    const auto& form = forms[round % forms.size()];
    std::string text = random() % 2 == 0 ? std::string(form->call_opener()) : "";
    if (random() % 2 == 0) text += scraps[std::array{6, 8, 12}[random() % 3]];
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
    EXPECT_THAT(parsed(form_of({CallSyntax::qwen_xml}), deltas), testing::HasSubstr(spaces + "a"));
  }
}

// A template writes a past turn as its model was trained to write a new one.
TEST(ChatSyntax, ReadsBackTheCallThatEachPublicTemplateWrites) {
  const auto folder = test::shared_data("chat-templates");
  SKIP_WITHOUT(folder);
  const std::string arguments = R"({"s":"1 \"é\"\n2","n":1.5,"b":true,"o":{"a":[null]}})";
  const std::string tools = R"([{"type": "function", "function": {"name": "f"}}])";
  const std::pair<const char*, CallSyntax> templates[] = {
      {"Qwen-Qwen2.5-7B-Instruct", CallSyntax::hermes},
      {"Qwen-Qwen3-0.6B", CallSyntax::hermes},
      {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", CallSyntax::hermes},
      {"Qwen3-Coder", CallSyntax::qwen_xml},
      {"Qwen3.5-4B", CallSyntax::qwen_xml},
      {"meta-llama-Llama-3.1-8B-Instruct", CallSyntax::llama},
      {"meta-llama-Llama-3.2-3B-Instruct", CallSyntax::llama},
      {"mistralai-Mistral-Nemo-Instruct-2407", CallSyntax::mistral_list},
      {"Mistral-Small-3.2-24B-Instruct-2506", CallSyntax::mistral},
      {"openai-gpt-oss-120b", CallSyntax::harmony},
      // These have no tools of their own.
      {"google-gemma-3-it", CallSyntax::hermes},
      {"HuggingFaceTB-SmolLM3-3B", CallSyntax::hermes},
      {"microsoft-Phi-3.5-mini-instruct", CallSyntax::hermes},
  };
  for (const auto& [name, calls] : templates) {
    SCOPED_TRACE(name);
    const auto chat = text::ChatTemplate::from_file(folder / fmt::format("{}.jinja", name),
                                                    {{"bos_token", "<s>"}, {"eos_token", "</s>"}});
    const text::ChatSyntax syntax = text::probe_syntax(chat);
    EXPECT_EQ(syntax.calls, calls);

    Conversation conversation{{{"user", "Question"}}, tools};
    const std::string prompt = chat.render(conversation);
    conversation.messages.push_back(
        {.role = "assistant", .tool_calls = {{"abcdefghi", "f", arguments}}});
    conversation.add_generation_prompt = false;
    const std::string whole = chat.render(conversation);
    ASSERT_THAT(whole, testing::StartsWith(prompt));

    // The end token is left as content.
    const std::string answer = parsed(form_of(syntax, prompt), {whole.substr(prompt.size())});
    const size_t call = answer.find("|f{");
    ASSERT_NE(call, std::string::npos) << answer;
    EXPECT_EQ(dump_json(parse_json(answer.substr(call + 2), "The arguments")), arguments);
    bool is_in_tag = false;
    for (const char letter : answer.substr(0, call)) {
      EXPECT_TRUE(is_in_tag || letter == '<' || std::isspace(letter & 0xFF)) << answer;
      is_in_tag = letter == '<' || (is_in_tag && letter != '>');
    }
  }
}

}  // namespace
}  // namespace plait::chat
