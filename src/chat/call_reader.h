// Takes the calls out of an answer's content as it arrives, in whatever syntax the form gives.
#pragma once
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/answer_form.h"
#include "chat/argument_reader.h"

namespace plait::chat {

// A whole answer, or what one has gained since it was last written out.
struct ParsedAnswer {
  struct Call {
    int index = 0;
    std::string name;  // It is empty if the call began in an earlier delta.
    std::string arguments;
  };

  std::string reasoning;
  std::string content;
  std::vector<Call> calls;
};

class CallReader {
 public:
  // In a thought, text makes it forget the calls so far, and take them out of the answer again.
  enum class Setting { content, thought };

  CallReader(std::shared_ptr<const AnswerForm> form, Setting setting);

  void push(std::string_view text, ParsedAnswer& answer);
  void finish(ParsedAnswer& answer);
  void begin_message() { writer_.begin_message(); }

  bool has_calls() const { return calls_ > 0; }
  bool has_whole_calls() const { return calls_ > 0 && !arguments_; }
  size_t text_end() const { return text_end_; }  // No call that counts begins before this offset.

 private:
  // Each of these states takes what it can of the text, and returns false when it needs more.
  using State = bool (CallReader::*)();
  bool in_text();
  bool in_object();
  bool in_arguments();
  bool after_arguments();
  bool in_close();

  enum class Outcome { found, absent, unknown_yet };
  Outcome open_call(const text::CallSyntax& syntax);
  Outcome open_object(const text::CallSyntax& syntax);
  Outcome read_header(const text::CallSyntax& syntax, const std::string& opener);
  void begin_call(const Tool& tool);
  void write(std::string_view text);
  bool enter(State state);

  std::shared_ptr<const AnswerForm> form_;
  Setting setting_;
  std::string opening_bytes_;  // A call in the middle of a text begins with one of these.
  ArrivingText input_;
  TrimmingWriter writer_;
  ParsedAnswer* answer_ = nullptr;  // It is valid only within push() and finish().
  State state_ = &CallReader::in_text;
  bool is_at_start_ = true;  // There is no text since the start, or since the last call.
  size_t text_end_ = 0;

  int calls_ = 0;
  const text::CallSyntax* syntax_ = nullptr;  // It is the last call's.
  std::optional<ArgumentReader> arguments_;
  std::map<const Tool*, std::shared_ptr<const ParameterTypes>> types_;

  // A call that is a JSON object of some other form is held until it is whole.
  std::string held_;
  size_t object_start_ = 0;
  LiteralScanner scanner_;
  bool is_bare_object_ = false;
  bool has_closed_object_ = false;
};

}  // namespace plait::chat
