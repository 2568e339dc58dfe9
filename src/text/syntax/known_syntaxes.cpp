#include "text/syntax/known_syntaxes.h"

namespace plait::text {
namespace {

CallSyntax json_list_calls(const std::string& opener) {
  return {.open = {opener + R"([{"name": ")"},
          .after_name = {R"(", "arguments": )"},
          .between = {R"(}, {"name": ")"},
          .close = {"}]"}};
}

// Its template prints no calls.
CallSyntax lfm2_calls() {
  return {.open = {"<|tool_call_start|>["},
          .after_name = {"("},
          .between = {"), "},
          .close = {")]<|tool_call_end|>"},
          .arguments = {.is_object = false, .literal_open = "=", .separator = ", ", .quote = "'"}};
}

// gpt-oss writes the parts of a message's header in other orders than its template.
void use_harmony(AnswerSyntax& syntax) {
  syntax.calls = {.open = {"to=functions.", "<|channel|>commentary to=functions.",
                           "<|channel|>analysis to=functions."},
                  .close = {"", "<|call|><|end|>"}};
  for (const char* channel : {"<|channel|>commentary", ""}) {
    for (const char* type : {" json", " <|constrain|>json", ""}) {
      syntax.calls.after_name.push_back(std::string(channel) + type + "<|message|>");
    }
  }
  syntax.thinking = {{"<|channel|>analysis<|message|>", "<|end|>"}};
  syntax.thinks = true;
  syntax.content = {{"<|channel|>final<|message|>", "<|end|>"},
                    {"<|channel|>final <|constrain|>json<|message|>", "<|end|>"},
                    {"<|channel|>commentary<|message|>", "<|end|>"}};
  syntax.next_message = "<|start|>assistant";
}

// Muse Glimmer addresses each message to itself, to the user or to a function. The header of a call
// is not what commits to one, since it starts as the others do.
void use_atem(AnswerSyntax& syntax) {
  const std::string open = "<atem:function_calls>\n<atem:invoke name=\"";
  const std::string addressed = "to=\x01<|message|>" + open;
  const std::string close = "</atem:invoke>\n</atem:function_calls>";
  syntax.next_message = "<|start|>assistant";
  syntax.calls = {.open = {open, addressed},
                  .after_name = {"\">\n"},
                  .between = {'\n' + close + "<|eom|>" + syntax.next_message + ' ' + addressed,
                              "\n</atem:invoke>\n<atem:invoke name=\""},
                  .close = {'\n' + close},
                  .arguments = {.is_object = false,
                                .key_open = "<atem:parameter name=\"",
                                .string_open = "\">",
                                .string_close = "</atem:parameter>",
                                .literal_open = "\">",
                                .literal_close = "</atem:parameter>",
                                .separator = "\n",
                                .has_bare_strings = true}};
  syntax.thinking = {{"to=self<|message|>", "<|eom|>"}};
  syntax.thinks = true;
  syntax.content = {{"to=user<|message|>", "<|eom|>"}, {"<|message|>", "<|eom|>"}};
}

// Llama 3's template prints bare JSON, and one call only.
void add_llama_habits(CallSyntax& calls) {
  calls.open.emplace_back(R"({"type": "function", "name": ")");
  calls.between.clear();
  for (const std::string& open : Spellings(calls.open)) {
    calls.open.push_back("<|python_tag|>" + open);
    calls.between.push_back("}; " + open);
  }
}

}  // namespace

CallSyntax hermes_calls() {
  return {.open = {"<tool_call>\n{\"name\": \""},
          .after_name = {R"(", "arguments": )"},
          .between = {"}\n</tool_call>\n<tool_call>\n{\"name\": \""},
          .close = {"}\n</tool_call>"}};
}

void add_known_syntax(const ChatTemplate& chat_template, AnswerSyntax& syntax) {
  const auto mentions = [sources = chat_template.sources()](std::string_view text) {
    return sources.find(text) != std::string::npos;
  };
  const bool prints_calls = syntax.origin == SyntaxOrigin::learned;
  if (mentions("<|channel|>analysis")) {
    use_harmony(syntax);
    syntax.origin = SyntaxOrigin::listed;
  } else if (mentions("<atem:invoke") && mentions("to=self")) {
    use_atem(syntax);
    syntax.origin = SyntaxOrigin::listed;
  } else if (!prints_calls && mentions("<|tool_list_start|>")) {
    syntax.calls = lfm2_calls();
    syntax.origin = SyntaxOrigin::listed;
  } else if (!prints_calls && mentions("<|tool_call|>")) {  // Granite 3
    syntax.calls = json_list_calls("<|tool_call|>");
    syntax.origin = SyntaxOrigin::listed;
  } else if (syntax.calls.open[0] == R"({"name": ")") {
    add_llama_habits(syntax.calls);
  } else if (syntax.calls.open[0].starts_with("[TOOL_CALLS]")) {
    // Mistral's models are often served with the template of another version.
    CallSyntax& list = syntax.stray_calls.emplace_back(json_list_calls("[TOOL_CALLS]"));
    for (Spellings* spellings : {&list.between, &list.close}) {
      spellings->push_back(", \"id\": \"\x01\"" + spellings->front());
    }
    syntax.stray_calls.push_back({.open = {"[TOOL_CALLS]"},
                                  .after_name = {"[CALL_ID]\x01[ARGS]", "[ARGS]", ""},
                                  .close = {""}});
  }

  // These two are only described to the model, in prose.
  if (mentions("[BEGIN FINAL RESPONSE]")) {  // Apriel
    syntax.thinking.insert(syntax.thinking.begin(),
                           {"Here are my reasoning steps:", "[BEGIN FINAL RESPONSE]"});
    syntax.content = {{"", "[END FINAL RESPONSE]"}};
  } else if (mentions("<response></response>")) {  // Granite 3.3
    syntax.content = {{"<response>", "</response>"}};
  }
}

}  // namespace plait::text
