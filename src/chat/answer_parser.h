// The streaming reasoning parser and tool-call parser. It is a state machine that takes a chat
// answer apart, as it arrives, into reasoning, content and function calls.
#pragma once
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/answer_form.h"
#include "chat/lookahead.h"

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

// Each sample has one. The result does not depend on how the text is cut, and takes linear time.
// Only markup and the whitespace around it are dropped: what turns out to be no call is content.
class AnswerParser {
 public:
  explicit AnswerParser(std::shared_ptr<const AnswerForm> form);

  // Both append to `answer`. The text must be whole characters, and so is what they append.
  void push(std::string_view text, ParsedAnswer& answer);
  void finish(ParsedAnswer& answer);

  bool has_whole_calls() const { return calls_ > 0 && !is_in_call_; }

 private:
  // Finds the end of a JSON object without checking it.
  struct ObjectScanner {
    size_t scan(std::string_view text);  // Returns how many bytes belong to the object.

    int depth = 0;
    bool is_in_string = false;
    bool is_escaped = false;
    bool has_ended = false;
  };

  struct Stretch {
    std::string_view text;
    bool is_last;
  };

  // Each of these states takes what it can of the text, and returns false when it needs more.
  using State = bool (AnswerParser::*)();
  bool before_thinking();
  bool in_thinking();
  bool before_content();
  bool in_content();
  bool in_final_content();
  bool in_json_header();
  bool in_unusual_object();
  bool in_mistral_header();
  bool in_xml_header();
  bool in_arguments();
  bool between_parameters();
  bool in_parameter();
  bool after_json_arguments();
  bool after_list_item();
  bool after_call();
  bool in_harmony_header();
  bool in_harmony_message();

  void run(ParsedAnswer& answer);
  bool enter(State state);
  std::string_view rest() const { return std::string_view(text_).substr(at_); }
  std::string_view take(size_t bytes);
  Stretch take_until(std::string_view marker);
  bool must_wait(const Lookahead& look) const { return look.is_undecided() && !has_ended_; }
  bool skip_markup(const Lookahead& look);
  void hold_space();
  void write(std::string_view text, std::string& to);

  bool enter_call_header();
  bool give_up_call();
  bool begin_call(std::string_view name);
  bool stream_arguments(State next);
  std::string& arguments();

  std::shared_ptr<const AnswerForm> form_;
  State state_;
  ParsedAnswer* answer_ = nullptr;  // It is valid only within push() and finish().

  std::string text_;  // Between pushes, it holds no more than one Lookahead reads.
  size_t at_ = 0;
  bool has_ended_ = false;

  std::string space_;  // This whitespace is dropped if markup follows.
  std::string held_;   // This may be the start of a call, or is a value that cannot stream.
  bool has_markup_ = false;
  bool has_text_ = false;  // The current reasoning or content has some text already.

  int calls_ = 0;
  const Tool* tool_ = nullptr;  // The last call was of this tool.
  bool is_in_call_ = false;
  bool is_in_list_ = false;
  bool has_parameters_ = false;
  ValueEncoding encoding_ = ValueEncoding::json;
  ObjectScanner scanner_;
  State after_arguments_ = nullptr;

  bool is_analysis_ = false;  // The current harmony message is on the analysis channel.
  bool has_analysis_ = false;
};

}  // namespace plait::chat
