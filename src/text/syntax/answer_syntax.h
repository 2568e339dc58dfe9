// How a model writes its answers: thinking, content and function calls. It is learned from the chat
// template, and both the parser and the grammar are made from it.
#pragma once
#include <string>
#include <vector>

#include "plait/chat.h"
#include "text/marked_conversation.h"
#include "text/syntax/argument_syntax.h"

namespace plait::text {

class ChatTemplate;

// The ways to write one delimiter. The template's own is first.
using Spellings = std::vector<std::string>;

// Calls are written as
//   open NAME after_name ARGUMENTS (between NAME after_name ARGUMENTS)* close
struct CallSyntax {
  Spellings open;
  Spellings after_name;
  Spellings between;  // It is empty if an answer can have only one call.
  Spellings close;
  ArgumentSyntax arguments;
  bool name_comes_last = false;  // NAME and ARGUMENTS change places, in a JSON object.
};

struct Tags {
  std::string open;
  std::string close;
};

enum class SyntaxOrigin {
  learned,
  listed,  // The template does not print all of it, and known_syntaxes.cpp has an entry.
  taught,  // The template has no calls, so the prompt teaches Hermes's.
};

struct AnswerSyntax {
  SyntaxOrigin origin = SyntaxOrigin::taught;
  CallSyntax calls;
  std::vector<CallSyntax> stray_calls;  // Models slip into these. They are read but never enforced.

  // The first is the template's own, if it has any. Fine-tuned models often use the others.
  std::vector<Tags> thinking;
  bool thinks = false;        // The template knows of the first.
  std::vector<Tags> content;  // What may wrap the content.
  // If it is set, an answer is a series of messages, and this begins each but the first.
  std::string next_message;

  // The special tokens that the above spell.
  std::vector<std::string> markers;
  std::vector<std::string> call_markers;

  // Writes past calls for a template that cannot. It is empty where Hermes's syntax will do.
  CallPrinter printer() const;
};

// What the model's vocabulary has, by spelling.
struct SpecialTexts {
  std::vector<std::string> all;
  std::vector<std::string> ends;  // These end an answer, so they are part of no delimiter.
};

// Renders about ten short conversations.
AnswerSyntax learn_syntax(const ChatTemplate& chat_template, const SpecialTexts& special = {});
AnswerSyntax default_syntax();  // It is for a template that says nothing.

}  // namespace plait::text
