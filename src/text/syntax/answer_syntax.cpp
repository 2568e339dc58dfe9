#include "text/syntax/answer_syntax.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "text/pattern.h"
#include "text/syntax/call_learner.h"
#include "text/syntax/known_syntaxes.h"
#include "text/syntax/pieces.h"

namespace plait::text {
namespace {

// Takes the last tag before a thought, with any word that follows it, and the first tag after it.
std::optional<Tags> tags_around_thought(const std::string& printed) {
  const auto parts = cut_at_markers(printed, {Probe::kThought});
  if (!parts) return std::nullopt;
  const std::string_view before = without_trailing_space((*parts)[0]);
  const std::vector<std::string_view> earlier = pieces_of(before);
  const std::vector<std::string_view> later = pieces_of(trim((*parts)[1]));
  const auto open = std::find_if(earlier.rbegin(), earlier.rend(), is_tag);
  if (open == earlier.rend() || open - earlier.rbegin() > 1 || later.empty() || !is_tag(later[0])) {
    return std::nullopt;
  }
  return Tags{std::string(before.substr(static_cast<size_t>(open->data() - before.data()))),
              std::string(later[0])};
}

// Many templates print no reasoning, but cut it out of the content, or describe it to the model.
std::optional<Tags> thinking_tags_in(std::string_view source) {
  static const Pattern closer =
      Pattern::regex(R"((?i:</(?:\w+:)?think(?:ing)?>|\[/think\]|\x{25C1}/think\x{25B7}))");
  const std::optional<Pattern::Match> found = closer.next(source);
  if (!found) return std::nullopt;
  const std::string close(source.substr(found->begin, found->end - found->begin));
  return Tags{std::string(close).erase(close.find('/'), 1), close};
}

std::optional<Tags> learn_thinking(const Probe& probe, const ChatTemplate& chat_template) {
  for (Message turn : {Message{"assistant", Probe::kContent}, probe.calling({"{}"})}) {
    turn.reasoning_content = Probe::kThought;
    if (auto tags = tags_around_thought(probe.print(std::move(turn)))) return tags;
  }
  if (auto tags = thinking_tags_in(chat_template.sources())) return tags;
  if (!chat_template.mentions("<think>")) return std::nullopt;
  return Tags{"<think>", "</think>"};
}

// The content's opener is what neither a call nor the generation prompt has before it.
void learn_content(const Probe& probe, AnswerSyntax& syntax) {
  const std::string call = probe.print(probe.calling({"{}"}));
  const std::string_view before = probe.before_content();
  const size_t shared = std::max(common_start(before, probe.generation_prompt()).size(),
                                 common_start(before, call).size());
  const std::string_view open = without_thinking(before.substr(shared), syntax.thinking[0]);
  if (open.empty()) return;
  const std::vector<std::string_view> after = pieces_of(trim(probe.after_content()));
  const bool closes =
      !after.empty() && is_tag(after[0]) && call.find(after[0]) == std::string::npos;
  syntax.content = {{std::string(open), closes ? std::string(after[0]) : ""}};
}

std::string all_spellings(const CallSyntax& syntax) {
  const ArgumentSyntax& arguments = syntax.arguments;
  std::string text = arguments.key_open + arguments.string_open + arguments.string_close +
                     arguments.literal_open + arguments.literal_close + arguments.separator +
                     arguments.quote;
  for (const Spellings* spellings :
       {&syntax.open, &syntax.after_name, &syntax.between, &syntax.close}) {
    for (const std::string& spelling : *spellings) text += spelling;
  }
  return text;
}

void list_markers(const SpecialTexts& special, AnswerSyntax& syntax) {
  std::string of_answers = syntax.next_message;
  for (const std::vector<Tags>* list : {&syntax.thinking, &syntax.content}) {
    for (const Tags& tags : *list) of_answers += tags.open + tags.close;
  }
  std::string of_calls = all_spellings(syntax.calls);
  for (const CallSyntax& stray : syntax.stray_calls) of_calls += all_spellings(stray);
  for (const std::string& token : special.all) {
    if (of_answers.find(token) != std::string::npos) {
      syntax.markers.push_back(token);
    } else if (of_calls.find(token) != std::string::npos) {
      syntax.call_markers.push_back(token);
    }
  }
}

// The syntax must not have bare strings.
MarkedText print_calls(const CallSyntax& syntax, std::span<const ToolCall> calls) {
  const ArgumentSyntax& spelled = syntax.arguments;
  MarkedText text;
  for (const ToolCall& call : calls) {
    const bool is_first = &call == calls.data();
    text.append(is_first || syntax.between.empty() ? syntax.open[0] : syntax.between[0]);
    std::string after_name = syntax.after_name[0];
    if (const size_t at = after_name.find(kAnyNumber); at != std::string::npos) {
      after_name.replace(at, 1, std::to_string(&call - calls.data()));
    }
    text.append(call.name, Author::user).append(after_name);
    Json arguments;
    try {
      if (!spelled.is_object) arguments = parse_json(call.arguments_json, "arguments");
    } catch (const Error&) {
      arguments = nullptr;  // A call that was cut short is printed as it is.
    }
    if (!arguments.is_object()) {
      text.append(call.arguments_json, Author::user);
      continue;
    }
    for (auto member = arguments.begin(); member != arguments.end(); ++member) {
      if (member != arguments.begin()) text.append(spelled.separator);
      text.append(spelled.key_open).append(member.key(), Author::user).append(spelled.literal_open);
      text.append(dump_json(*member), Author::user).append(spelled.literal_close);
    }
  }
  return text.append(syntax.close[0]);
}

}  // namespace

AnswerSyntax default_syntax() {
  AnswerSyntax syntax{.calls = hermes_calls(),
                      .thinking = {{"<think>", "</think>"}, {"[THINK]", "[/THINK]"}}};
  complete_calls(syntax.calls);
  return syntax;
}

AnswerSyntax learn_syntax(const ChatTemplate& chat_template, const SpecialTexts& special) {
  AnswerSyntax syntax = default_syntax();
  Probe probe(chat_template, special);
  if (const std::optional<Tags> tags = learn_thinking(probe, chat_template)) {
    std::erase_if(syntax.thinking, [&](const Tags& usual) { return usual.open == tags->open; });
    syntax.thinking.insert(syntax.thinking.begin(), *tags);
    syntax.thinks = true;
  }
  if (std::optional<CallSyntax> calls = learn_calls(probe, syntax.thinking[0])) {
    syntax.origin = SyntaxOrigin::learned;
    syntax.calls = std::move(*calls);
    if (syntax.calls.between.empty()) {
      syntax.calls.between = {syntax.calls.close[0] + '\n' + syntax.calls.open[0]};
    }
    learn_content(probe, syntax);
  }
  add_known_syntax(chat_template, syntax);
  complete_calls(syntax.calls);
  if (syntax.calls.open[0] != hermes_calls().open[0]) {
    syntax.stray_calls.push_back(default_syntax().calls);
  }
  list_markers(special, syntax);
  return syntax;
}

CallPrinter AnswerSyntax::printer() const {
  if (origin != SyntaxOrigin::listed || !next_message.empty()) return {};
  return [syntax = calls](std::span<const ToolCall> past) { return print_calls(syntax, past); };
}

}  // namespace plait::text
