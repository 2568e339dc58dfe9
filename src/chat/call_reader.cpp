#include "chat/call_reader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "text/syntax/pieces.h"

namespace plait::chat {
namespace {

const Json* first_member(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (object.is_object() && object.contains(key)) return &object[key];
  }
  return nullptr;
}

// Reads a call whose keys are not the usual ones in the usual order, or whose arguments are in a
// string or absent.
std::optional<ParsedAnswer::Call> read_object_call(std::string_view text, bool needs_arguments) {
  try {
    const Json whole = parse_json(literal_json(text, "\"").value_or(""), "The call");
    const Json* inner = first_member(whole, {"function"});
    const Json& object = inner != nullptr && inner->is_object() ? *inner : whole;
    const Json* name = first_member(object, {"name", "tool_name", "function"});
    const Json* given = first_member(object, {"arguments", "parameters", "args"});
    Json arguments = given != nullptr ? *given : Json();
    if (arguments.is_string()) arguments = parse_json(arguments.get<std::string>(), "arguments");
    if (arguments.is_null() && (given != nullptr || object.size() == 1) && !needs_arguments) {
      arguments = Json::object();
    }
    if (name == nullptr || !name->is_string() || !arguments.is_object()) return std::nullopt;
    return ParsedAnswer::Call{.name = name->get<std::string>(), .arguments = dump_json(arguments)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

// If the opener reaches into a JSON object that holds the name, this gives what precedes that.
std::optional<std::string_view> lead_of(std::string_view open) {
  const size_t brace = open.find('{');
  if (brace == std::string_view::npos ||
      open.find_first_of("\"'", brace) == std::string_view::npos) {
    return std::nullopt;
  }
  const std::string_view lead = open.substr(0, brace);
  return lead.substr(0, lead.find_last_not_of(" \t\r\n[") + 1);
}

// Requires the arguments to begin, unless a delimiter has said that they do.
void expect_arguments(Lookahead& look, const text::CallSyntax& syntax,
                      std::string_view after_name) {
  if (syntax.arguments.is_object) {
    look.space().before_any("{");
  } else if (trim(after_name).empty() && !trim(syntax.arguments.key_open).empty()) {
    look.space().before_any(std::string{'{', trim(syntax.arguments.key_open)[0]} +
                            std::string(trim(syntax.close[0]).substr(0, 1)));
  }
}

}  // namespace

CallReader::CallReader(std::shared_ptr<const AnswerForm> form, Setting setting)
    : form_(std::move(form)), setting_(setting) {
  const auto note_openers = [&](const text::CallSyntax& syntax) {
    for (const std::string& open : syntax.open) {
      if (!is_bare_opener(open)) opening_bytes_ += open[0];
    }
  };
  note_openers(form_->syntax.calls);
  std::ranges::for_each(form_->syntax.stray_calls, note_openers);
}

void CallReader::push(std::string_view text, ParsedAnswer& answer) {
  input_.append(text);
  answer_ = &answer;
  while ((this->*state_)()) {
  }
}

void CallReader::finish(ParsedAnswer& answer) {
  input_.end();
  push("", answer);
  if (calls_ == 0) writer_.flush(answer.content);
}

bool CallReader::enter(State state) {
  state_ = state;
  return true;
}

void CallReader::write(std::string_view text) {
  writer_.write(text, answer_->content);
  if (text.find_first_not_of(kWhitespace) == std::string_view::npos) return;
  is_at_start_ = false;
  text_end_ = input_.offset();
  if (setting_ == Setting::content) return;
  answer_->calls.clear();
  calls_ = 0;
}

bool CallReader::in_text() {
  const bool is_final = form_->is_formatted && setting_ == Setting::content && !is_at_start_;
  if (form_->tool_use.tools.empty() || is_final) {
    write(input_.take());
    writer_.flush(answer_->content);  // No markup can follow, so nothing need wait.
    return false;
  }
  write(is_at_start_ ? input_.take_space()
                     : input_.take(input_.rest().find_first_of(opening_bytes_)));
  if (input_.rest().empty()) return false;
  Outcome outcome = open_call(form_->syntax.calls);
  for (const text::CallSyntax& stray : form_->syntax.stray_calls) {
    if (outcome == Outcome::absent) outcome = open_call(stray);
  }
  if (outcome == Outcome::absent) write(input_.take(1));
  return outcome != Outcome::unknown_yet;
}

CallReader::Outcome CallReader::open_call(const text::CallSyntax& syntax) {
  for (const std::string& open : syntax.open) {
    if (!is_at_start_ && is_bare_opener(open)) continue;
    const Outcome outcome = read_header(syntax, open);
    if (outcome != Outcome::absent) return outcome;
  }
  return open_object(syntax);
}

// A delimiter may begin with a character that names can have, so shorter names are tried too.
CallReader::Outcome CallReader::read_header(const text::CallSyntax& syntax,
                                            const std::string& opener) {
  if (syntax.name_comes_last) return Outcome::absent;
  const Lookahead start = input_.look().delimiter(opener).space();
  std::string_view run;
  if (const Lookahead look = Lookahead(start).run_of(is_tool_name_character, run);
      !look.matches()) {
    return look.must_wait() ? Outcome::unknown_yet : Outcome::absent;
  }
  for (size_t size = run.size(); size > 0; --size) {
    if (size < run.size() && text::is_word_character(run[size])) continue;
    const Tool* tool = form_->tool_use.find(run.substr(0, size));
    if (tool == nullptr) continue;
    Lookahead look = Lookahead(start).text(tool->name);
    look.first_of(syntax.after_name, [&](Lookahead& tried, const std::string& after_name) {
      expect_arguments(tried.delimiter(after_name), syntax, after_name);
    });
    if (look.must_wait()) return Outcome::unknown_yet;
    if (!look.matches()) continue;

    input_.take(look.length());
    syntax_ = &syntax;
    begin_call(*tool);
    std::shared_ptr<const ParameterTypes>& types = types_[tool];
    if (!types && syntax.arguments.hides_types())
      types = std::make_shared<ParameterTypes>(tool->schema);
    arguments_.emplace(syntax.arguments, types.get());
    enter(&CallReader::in_arguments);
    return Outcome::found;
  }
  return Outcome::absent;
}

CallReader::Outcome CallReader::open_object(const text::CallSyntax& syntax) {
  static const std::vector<std::string> first_keys = {
      R"("name")", R"("arguments")", R"("parameters")", R"("type")",         R"("id")",
      R"("args")", R"("function")",  R"("tool_name")",  R"("tool_call_id")", "'name'"};
  std::vector<std::string_view> leads;
  for (const std::string& open : syntax.open) {
    const std::optional<std::string_view> lead = lead_of(open);
    if (lead && (is_at_start_ || !lead->empty())) leads.push_back(*lead);
  }
  // A list goes on. Under a guarantee, the grammar would not know that this is a call.
  const bool may_go_on = !form_->is_guaranteed || syntax.name_comes_last;
  if (!leads.empty() && is_at_start_ && calls_ > 0 && may_go_on)
    leads.insert(leads.end(), {",", ";"});

  size_t length = 0;
  Lookahead look = input_.look();
  look.first_of(leads, [&](Lookahead& tried, std::string_view lead) {
    tried.delimiter(lead).optionally(Lookahead(tried).delimiter("[")).space();
    length = tried.length();
    is_bare_object_ = lead.empty();
    tried.text("{").one_of(first_keys);
  });
  if (!look.matches()) return look.must_wait() ? Outcome::unknown_yet : Outcome::absent;
  held_ = input_.take(length);
  object_start_ = length;
  scanner_ = LiteralScanner(syntax.arguments.is_object ? syntax.arguments.quote : "\"");
  syntax_ = &syntax;
  enter(&CallReader::in_object);
  return Outcome::found;
}

void CallReader::begin_call(const Tool& tool) {
  answer_->calls.push_back({.index = calls_++, .name = tool.name});
  writer_.drop_space();
  is_at_start_ = true;
  has_closed_object_ = false;
}

bool CallReader::in_object() {
  held_ += input_.take(scanner_.scan(input_.rest()));
  if (!scanner_.has_ended() && !input_.has_ended()) return false;
  // Bare JSON may well be an answer that happens to have a name.
  const auto call =
      read_object_call(std::string_view(held_).substr(object_start_), is_bare_object_);
  const Tool* tool = call ? form_->tool_use.find(call->name) : nullptr;
  if (tool == nullptr) {
    write(std::exchange(held_, {}));
    return enter(&CallReader::in_text);
  }
  begin_call(*tool);
  answer_->calls.back().arguments = call->arguments;
  has_closed_object_ = true;
  return enter(&CallReader::in_close);
}

bool CallReader::in_arguments() {
  std::string json;
  const bool has_ended = arguments_->read(input_, json);
  if (!json.empty()) {
    if (answer_->calls.empty()) answer_->calls.push_back({.index = calls_ - 1});
    answer_->calls.back().arguments += json;
  }
  if (!has_ended) return false;
  arguments_.reset();
  return enter(&CallReader::after_arguments);
}

bool CallReader::after_arguments() {
  for (const std::string& between : syntax_->between) {
    const Outcome outcome = read_header(*syntax_, between);
    if (outcome != Outcome::absent) return outcome == Outcome::found;
  }
  return enter(&CallReader::in_close);
}

// A model may leave out any piece of the closer, and the answer's end may cut it.
bool CallReader::in_close() {
  const std::string& close = *std::ranges::max_element(syntax_->close, {}, &std::string::size);
  std::vector<std::string_view> pieces = text::pieces_of(close);
  if (lead_of(syntax_->open[0])) {
    auto brace = std::find(pieces.rbegin(), pieces.rend(), "}").base();
    brace =
        pieces.insert(brace, "]");  // A model may also write a list where the template has none.
    if (has_closed_object_) pieces.erase(pieces.begin(), brace);
  }
  Lookahead look = input_.look();
  for (const std::string_view piece : pieces) look.optionally(Lookahead(look).delimiter(piece));
  if (look.must_wait()) return false;
  input_.take(look.matches() ? look.length() : std::string_view::npos);
  return enter(&CallReader::in_text);
}

}  // namespace plait::chat
