#include "chat/answer_parser.h"

#include <utility>

#include "grammar/arguments.h"
#include "text/syntax/pieces.h"

namespace plait::chat {
namespace {

// Takes the first of the tags whose opener comes next.
Lookahead find_opener(Lookahead look, const std::vector<text::Tags>& list,
                      const text::Tags*& found) {
  return look.first_of(list, [&](Lookahead& tried, const text::Tags& tags) {
    found = &tags;
    if (tags.open.empty()) {
      tried.differ();
    } else if (tags.open.starts_with('<')) {
      tried.delimiter(tags.open);
    } else {
      tried.text(tags.open);
    }
  });
}

}  // namespace

AnswerParser::AnswerParser(std::shared_ptr<const AnswerForm> form)
    : form_(std::move(form)),
      may_think_(form_->thinking != Thinking::absent),
      content_(form_, CallReader::Setting::content) {
  if (!form_->is_continued && (may_think_ || !form_->syntax.content.empty())) return;
  if (form_->thinking == Thinking::begun) {
    begin_thought(form_->syntax.thinking[0]);
    reasoning_ = {};  // Its first whitespace follows text, and not markup.
    return;
  }
  if (!form_->syntax.content.empty()) closer_ = form_->syntax.content[0].close;
  state_ = &AnswerParser::in_content;
}

void AnswerParser::push(std::string_view text, ParsedAnswer& answer) {
  input_.append(text);
  while ((this->*state_)(answer)) {
  }
}

void AnswerParser::finish(ParsedAnswer& answer, bool is_cut) {
  input_.end();
  push("", answer);
  if (thought_end_ && !is_cut) take_calls_from_thought(answer);
  release_thought(answer, std::string::npos);
  content_.push(space_, answer);
  content_.finish(answer);
}

bool AnswerParser::before_message(ParsedAnswer& answer) {
  const text::AnswerSyntax& syntax = form_->syntax;
  const bool has_messages = !syntax.next_message.empty();
  space_ += input_.take_space();
  if (input_.rest().empty()) return false;
  release_thought(answer, std::string::npos);

  const text::Tags* tags = nullptr;
  Lookahead look = input_.look().text(syntax.next_message);
  if (has_messages && look.matches()) {
    input_.take(look.length());
    return true;
  }
  bool ran_out = look.ran_out();
  if (may_think_) {
    look = find_opener(input_.look(), syntax.thinking, tags);
    if (look.must_wait()) return false;
    if (look.matches()) input_.take(look.length());
    if (look.matches() || form_->thinking == Thinking::begun) {
      return begin_thought(look.matches() ? *tags : syntax.thinking[0]);
    }
    ran_out = ran_out || look.ran_out();
  }
  // A template that thinks may print its closer alone, before an answer without a thought.
  if (syntax.thinks && may_think_ && !has_messages) {
    look = input_.look().text(syntax.thinking[0].close);
    if (look.must_wait()) return false;
    if (look.matches()) return begin_thought(syntax.thinking[0]);
  }

  look = find_opener(input_.look(), syntax.content, tags);
  if ((ran_out || look.ran_out()) && !input_.has_ended()) return false;
  if (has_messages && (ran_out || look.ran_out())) {  // It is a header that was cut off.
    input_.take();
    return false;
  }
  closer_ = {};
  if (look.matches()) {
    input_.take(look.length());
    content_.begin_message();
    // A formatted message is the last, and its strings may spell anything.
    if (!has_messages || !form_->is_formatted) closer_ = tags->close;
  } else if (!syntax.content.empty() && syntax.content[0].open.empty()) {
    closer_ = syntax.content[0].close;
  }
  content_.push(std::exchange(space_, {}), answer);
  may_think_ = has_messages;
  state_ = &AnswerParser::in_content;
  return true;
}

bool AnswerParser::begin_thought(const text::Tags& tags) {
  closer_ = tags.close;
  may_think_ = !form_->syntax.next_message.empty();
  space_.clear();
  reasoning_.begin_message();
  content_.begin_message();
  if (!form_->tool_use.tools.empty()) {
    thought_end_.emplace(ThoughtEnd{CallReader(form_, CallReader::Setting::thought)});
  }
  state_ = &AnswerParser::in_thought;
  return true;
}

bool AnswerParser::in_thought(ParsedAnswer& answer) {
  const ArrivingText::Stretch stretch = input_.take_before(closer_);
  if (thought_end_) {
    ThoughtEnd& end = *thought_end_;
    end.held += stretch.text;
    end.reader.push(stretch.text, end.parsed);
    if (stretch.is_last || input_.has_ended()) end.reader.finish(end.parsed);
    end.parsed.content.clear();
    release_thought(answer, end.reader.text_end());
  } else {
    reasoning_.write(stretch.text, answer.reasoning);
  }
  if (!stretch.is_last) return false;
  input_.take(closer_.size());
  state_ = &AnswerParser::before_message;
  return true;
}

// Writes the held text up to that offset in the thought as reasoning. With npos, it writes all, and
// the thought has no calls.
void AnswerParser::release_thought(ParsedAnswer& answer, size_t end) {
  if (!thought_end_) return;
  const size_t bytes = end - std::exchange(thought_end_->released, end);
  reasoning_.write(std::string_view(thought_end_->held).substr(0, bytes), answer.reasoning);
  thought_end_->held.erase(0, bytes);
  if (end == std::string::npos) thought_end_.reset();
}

// The grammar lets a thought say anything, so what the request promises is checked here.
void AnswerParser::take_calls_from_thought(ParsedAnswer& answer) {
  if (!thought_end_->reader.has_whole_calls() || content_.has_calls()) return;
  const ToolUse& use = form_->tool_use;
  std::vector<ParsedAnswer::Call>& calls = thought_end_->parsed.calls;
  std::erase_if(calls, [&](const ParsedAnswer::Call& call) {
    const Tool& tool = *use.find(call.name);
    const bool is_promised = tool.is_strict || use.is_required;
    return !grammar::arguments_fit(is_promised ? std::string_view(tool.schema) : "{}",
                                   call.arguments);
  });
  if (calls.empty()) return;
  if (!use.is_parallel) calls.erase(calls.begin(), calls.end() - 1);
  for (int index = 0; ParsedAnswer::Call & call : calls) {
    call.index = index++;
    answer.calls.push_back(std::move(call));
  }
  has_calls_from_thought_ = true;
  thought_end_.reset();
}

bool AnswerParser::in_content(ParsedAnswer& answer) {
  const ArrivingText::Stretch stretch = input_.take_before(closer_);
  content_.push(stretch.text, answer);
  if (!stretch.is_last) return false;
  content_.begin_message();
  input_.take(closer_.size());
  state_ = &AnswerParser::before_message;
  return true;
}

}  // namespace plait::chat
