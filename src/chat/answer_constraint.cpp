#include "chat/answer_constraint.h"

#include <algorithm>

#include "chat/constraint_parts.h"
#include "chat/xml_parameters.h"
#include "grammar/check.h"
#include "plait/error.h"

namespace plait::chat {
namespace parts {
namespace {

constexpr std::string_view kCallId = "[A-Za-z0-9]{9}";

Constraint arguments_of(const Tool& tool, const AnswerForm& form) {
  Constraint arguments =
      form.syntax == CallSyntax::qwen_xml ? xml_parameters(tool.schema) : json(tool.schema);
  arguments.field = tool.path;
  return arguments;
}

// Matches a tool's name, then `between`, then its arguments.
Constraint any_tool(const AnswerForm& form, const Constraint& between) {
  List tools;
  for (const Tool& tool : form.tool_use.tools) {
    tools.push_back(sequence({literal(tool.name), between, arguments_of(tool, form)}));
  }
  return one_of(std::move(tools));
}

// Matches one `item`, or one or more if parallel calls are allowed.
Constraint several(const AnswerForm& form, const Constraint& item, const Constraint& separator) {
  return form.tool_use.is_parallel ? sequence({item, zero_or_more({separator, item})}) : item;
}

// Matches one opener and the call or calls that it opens.
Constraint call_block(const AnswerForm& form) {
  const Constraint opener = literal(form.call_opener());
  const Constraint name_key = pattern(R"(\{"name": ?")");
  const Constraint arguments_key = pattern(R"(", ?"arguments": ?)");
  switch (form.syntax) {
    case CallSyntax::qwen_xml:
      return sequence({opener, literal("\n<function="), any_tool(form, literal(">\n")),
                       literal("</function>\n</tool_call>")});
    case CallSyntax::llama:
      return sequence({zero_or_one({opener}), pattern(R"(\{("type": ?"function", ?)?"name": ?")"),
                       any_tool(form, pattern(R"(", ?"parameters": ?)")), literal("}")});
    case CallSyntax::mistral_list: {
      const Constraint id =
          zero_or_one({pattern(R"(, ?"id": ?")"), pattern(kCallId), literal("\"")});
      const Constraint call = sequence({name_key, any_tool(form, arguments_key), id, literal("}")});
      return sequence(
          {opener, pattern(R"( ?\[)"), several(form, call, pattern(", ?")), literal("]")});
    }
    case CallSyntax::mistral: {
      const Constraint id = zero_or_one({literal("[CALL_ID]"), pattern(kCallId)});
      return sequence({opener, any_tool(form, sequence({id, literal("[ARGS]")}))});
    }
    case CallSyntax::harmony: {
      const Constraint rest_of_header =
          pattern(R"((<\|channel\|>commentary)?( ?<\|constrain\|>json| json)?<\|message\|>)");
      return sequence({opener, any_tool(form, rest_of_header)});
    }
    default:
      return sequence({opener, pattern(R"(\n?)"), name_key, any_tool(form, arguments_key),
                       pattern(R"(\}\n?)"), literal("</tool_call>")});
  }
}

// Matches calls and nothing else.
Constraint only_calls(const AnswerForm& form) {
  Constraint block = call_block(form);
  switch (form.syntax) {
    case CallSyntax::llama:
      return several(form, block, pattern("; ?"));
    case CallSyntax::mistral_list:
      return block;
    case CallSyntax::mistral:
      return several(form, block, sequence({}));
    case CallSyntax::harmony:
      return sequence({zero_or_one({literal("<|channel|>commentary")}), literal(" "), block});
    default:
      return several(form, block, pattern(R"(\n?)"));
  }
}

// Returns the text that commits an answer to a call. Without a guarantee, that is more than the
// opener, which an answer may merely mention.
std::string_view call_trigger(const AnswerForm& form, bool is_guaranteed) {
  if (is_guaranteed) return form.call_opener();
  if (form.syntax == CallSyntax::hermes) return "<tool_call>\n{\"name\":";
  if (form.syntax == CallSyntax::qwen_xml) return "<tool_call>\n<function=";
  return form.syntax == CallSyntax::llama ? R"(", "parameters":)" : form.call_opener();
}

// Matches any text in which each call fits its tool.
Constraint text_and_calls(const AnswerForm& form) {
  const ToolUse& use = form.tool_use;
  const bool is_guaranteed =
      !use.is_parallel || use.is_restricted || std::ranges::any_of(use.tools, &Tool::is_strict);
  const Constraint prose = text_without(call_trigger(form, is_guaranteed));
  if (form.syntax == CallSyntax::llama && is_guaranteed) {
    // A brace at the start is all that announces its call.
    return one_of({only_calls(form), sequence({pattern(R"([^{<\s]|<[^|])"), prose})});
  }
  if (!use.is_parallel || form.syntax == CallSyntax::harmony) {
    return sequence({prose, zero_or_one({call_block(form)})});
  }
  return sequence({prose, zero_or_more({call_block(form), prose})});
}

Constraint formatted(const AnswerForm& form, Constraint format) {
  if (form.syntax != CallSyntax::harmony) return format;
  return sequence(
      {pattern(R"(<\|channel\|>final( ?<\|constrain\|>json)?<\|message\|>)"), std::move(format)});
}

Constraint after_thinking(const AnswerForm& form, Constraint answer) {
  if (form.syntax == CallSyntax::harmony) {
    return sequence({zero_or_one({literal("<|channel|>analysis<|message|>"),
                                  text_without("<|end|>"), literal("<|end|><|start|>assistant")}),
                     std::move(answer)});
  }
  if (form.thinking == Thinking::absent) return answer;
  Constraint thoughts =
      sequence({text_without(kThinkingEnd), literal(kThinkingEnd), pattern(R"(\n{0,2})")});
  if (form.thinking == Thinking::possible)
    thoughts = zero_or_one({literal(kThinkingStart), thoughts});
  return sequence({std::move(thoughts), std::move(answer)});
}

Constraint calls_or_content(const AnswerForm& form, const std::optional<Constraint>& format) {
  if (form.tool_use.is_required) return only_calls(form);
  if (!format) return text_and_calls(form);
  Constraint content = formatted(form, *format);
  return form.tool_use.tools.empty() ? content : one_of({only_calls(form), std::move(content)});
}

Constraint whole_answer(const AnswerForm& form, const std::optional<Constraint>& format) {
  Constraint whole = after_thinking(form, calls_or_content(form, format));
  whole.field = form.tool_use.tools.empty() ? format->field : "tools";
  return whole;
}

bool is_enforceable(const Constraint& constraint) {
  try {
    grammar::check(constraint);
    return true;
  } catch (const RequestError&) {
    return false;
  }
}

}  // namespace
}  // namespace parts

std::optional<Constraint> answer_constraint(AnswerForm form,
                                            const std::optional<Constraint>& format) {
  std::vector<Tool>& tools = form.tool_use.tools;
  if (!format && tools.empty()) return std::nullopt;
  Constraint whole = parts::whole_answer(form, format);
  if (form.tool_use.is_required || std::ranges::all_of(tools, &Tool::is_strict)) return whole;

  // Nothing was promised about the other tools, so their schemas are relaxed: first those that
  // cannot be enforced, and then all, if together they are too much.
  for (const bool relax_all : {false, true}) {
    if (parts::is_enforceable(whole)) break;
    for (Tool& tool : tools) {
      if (!tool.is_strict && (relax_all || !parts::is_enforceable(parts::json(tool.schema)))) {
        tool.schema = Constraint::json_object().source;
      }
    }
    whole = parts::whole_answer(form, format);
  }
  return whole;
}

}  // namespace plait::chat
