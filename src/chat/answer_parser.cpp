#include "chat/answer_parser.h"

#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/strings.h"
#include "chat/xml_parameters.h"

namespace plait::chat {
namespace {

// Returns the size of the longest suffix of `text` that could be the start of `marker`.
size_t overlap(std::string_view text, std::string_view marker) {
  size_t bytes = std::min(text.size(), marker.size());
  while (!text.ends_with(marker.substr(0, bytes))) --bytes;
  return bytes;
}

// Reads a call whose keys are not in the usual order, or whose arguments are in a string or absent.
std::optional<ParsedAnswer::Call> read_unusual_call(std::string_view text, bool needs_arguments) {
  try {
    const Json object = parse_json(text, "The call");
    const Json name = object.value("name", Json());
    Json arguments = object.value("arguments", object.value("parameters", Json()));
    if (arguments.is_string()) arguments = parse_json(arguments.get<std::string>(), "arguments");
    if (object.size() == 1 && !needs_arguments) arguments = Json::object();
    if (!name.is_string() || !arguments.is_object()) return std::nullopt;
    return ParsedAnswer::Call{.name = name.get<std::string>(), .arguments = dump_json(arguments)};
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string_view name_after(std::string_view text, std::string_view prefix) {
  const size_t at = text.find(prefix);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + prefix.size());
  return {text.begin(), std::ranges::find_if_not(text, is_tool_name_character)};
}

}  // namespace

size_t AnswerParser::ObjectScanner::scan(std::string_view text) {
  size_t used = 0;
  for (; used < text.size() && !has_ended; ++used) {
    const char next = text[used];
    if (is_in_string) {
      is_in_string = is_escaped || next != '"';
      is_escaped = !is_escaped && next == '\\';
    } else if (next == '<') {  // A closing tag ends an object that lacks its last brace.
      has_ended = true;
      break;
    } else {
      is_in_string = next == '"';
      if (next == '{') ++depth;
      has_ended = next == '}' && --depth <= 0;
    }
  }
  return used;
}

AnswerParser::AnswerParser(std::shared_ptr<const AnswerForm> form)
    : form_(std::move(form)),
      state_(form_->syntax == CallSyntax::harmony  ? &AnswerParser::in_harmony_header
             : form_->thinking == Thinking::absent ? &AnswerParser::before_content
                                                   : &AnswerParser::before_thinking) {}

void AnswerParser::push(std::string_view text, ParsedAnswer& answer) {
  text_ += text;
  run(answer);
}

void AnswerParser::finish(ParsedAnswer& answer) {
  has_ended_ = true;
  run(answer);
  write(text_, answer.content);
  if (calls_ == 0 && state_ != &AnswerParser::in_thinking && (has_text_ || !has_markup_)) {
    answer.content += space_;
  }
}

void AnswerParser::run(ParsedAnswer& answer) {
  answer_ = &answer;
  while ((this->*state_)()) {
  }
  text_.erase(0, std::exchange(at_, 0));
}

bool AnswerParser::enter(State state) {
  state_ = state;
  return true;
}

std::string_view AnswerParser::take(size_t bytes) {
  const std::string_view taken = rest().substr(0, bytes);
  at_ += taken.size();
  return taken;
}

// Skips the marker too, but leaves it out of the result.
AnswerParser::Stretch AnswerParser::take_until(std::string_view marker) {
  const size_t found = rest().find(marker);
  if (found == std::string_view::npos) {
    return {take(rest().size() - (has_ended_ ? 0 : overlap(rest(), marker))), false};
  }
  return {take(found + marker.size()).substr(0, found), true};
}

// Skips markup that a model may leave out, or that the answer's end may cut. Returns false to wait.
bool AnswerParser::skip_markup(const Lookahead& look) {
  if (must_wait(look)) return false;
  take(look.matches() ? look.length() : look.is_undecided() ? rest().size() : 0);
  return true;
}

void AnswerParser::hold_space() { space_ += take(rest().find_first_not_of(kWhitespace)); }

void AnswerParser::write(std::string_view text, std::string& to) {
  const size_t end = text.find_last_not_of(kWhitespace) + 1;
  if (end > 0) {
    const bool follows_markup = !std::exchange(has_text_, true) && has_markup_;
    if (!follows_markup) to += space_;
    to += follows_markup ? trim(text) : text.substr(0, end);
    space_.clear();
  }
  space_ += text.substr(end);
}

bool AnswerParser::before_thinking() {
  hold_space();
  const Lookahead look = Lookahead(rest()).text(kThinkingStart);
  if (must_wait(look)) return false;
  if (look.matches()) take(look.length());
  has_markup_ = look.matches() || form_->thinking == Thinking::begun;
  return enter(has_markup_ ? &AnswerParser::in_thinking : &AnswerParser::before_content);
}

bool AnswerParser::in_thinking() {
  const Stretch stretch = take_until(kThinkingEnd);
  write(stretch.text, answer_->reasoning);
  if (!stretch.is_last) return false;
  has_text_ = false;
  return enter(&AnswerParser::before_content);
}

// This is also the state between calls.
bool AnswerParser::before_content() {
  if (form_->tool_use.tools.empty()) return enter(&AnswerParser::in_final_content);
  hold_space();
  const Lookahead look = Lookahead(rest()).text(form_->call_opener());
  if (must_wait(look)) return false;
  if (form_->syntax == CallSyntax::llama && rest().starts_with('{')) return enter_call_header();
  if (!look.matches()) return give_up_call();
  held_ = take(look.length());
  return enter_call_header();
}

bool AnswerParser::in_content() {
  const Stretch stretch = take_until(form_->call_opener());
  write(stretch.text, answer_->content);
  if (!stretch.is_last) return false;
  held_ = form_->call_opener();
  return enter_call_header();
}

// No markup can follow, so nothing need wait.
bool AnswerParser::in_final_content() {
  write(take(rest().size()), answer_->content);
  if (has_text_ || !has_markup_) answer_->content += std::exchange(space_, {});
  return false;
}

bool AnswerParser::enter_call_header() {
  is_in_list_ = false;
  if (form_->syntax == CallSyntax::qwen_xml) return enter(&AnswerParser::in_xml_header);
  if (form_->call_opener() == "[TOOL_CALLS]") return enter(&AnswerParser::in_mistral_header);
  return enter(&AnswerParser::in_json_header);
}

bool AnswerParser::give_up_call() {
  write(std::exchange(held_, {}), answer_->content);
  return enter(form_->is_formatted ? &AnswerParser::in_final_content : &AnswerParser::in_content);
}

// Returns false if there is no such tool.
bool AnswerParser::begin_call(std::string_view name) {
  tool_ = form_->tool_use.find(name);
  if (!tool_) return false;
  answer_->calls.push_back({.index = calls_++, .name = tool_->name});
  held_.clear();
  space_.clear();
  has_markup_ = true;
  is_in_call_ = true;
  has_parameters_ = false;
  return true;
}

bool AnswerParser::stream_arguments(State next) {
  scanner_ = {};
  after_arguments_ = next;
  return enter(&AnswerParser::in_arguments);
}

std::string& AnswerParser::arguments() {
  if (answer_->calls.empty()) answer_->calls.push_back({.index = calls_ - 1});
  return answer_->calls.back().arguments;
}

// Reads a header such as [{"name": "f", "arguments": {
bool AnswerParser::in_json_header() {
  Lookahead start = Lookahead(rest()).space();
  const size_t space = start.length();
  if (!is_in_list_) start.optionally("[").space();
  Lookahead key = Lookahead(start).text("{").space();
  std::string_view name;
  Lookahead usual = Lookahead(key).text(R"("name")").token(":").token("\"").name(name).text("\"");
  usual.token(",").space().one_of({R"("arguments")", R"("parameters")"}).token(":").space();
  usual.before("{");
  key.one_of({R"("name")", R"("arguments")", R"("parameters")", R"("type")", R"("id")"});
  if (must_wait(usual) || must_wait(key)) return false;
  if (!key.matches()) return give_up_call();

  is_in_list_ = is_in_list_ || start.length() > space;
  if (usual.matches()) {
    if (!begin_call(name)) return give_up_call();
    take(usual.length());
    return stream_arguments(&AnswerParser::after_json_arguments);
  }
  held_ += take(start.length());
  scanner_ = {};
  return enter(&AnswerParser::in_unusual_object);
}

bool AnswerParser::in_unusual_object() {
  held_ += take(scanner_.scan(rest()));
  if (!scanner_.has_ended && !has_ended_) return false;
  // Llama's bare JSON may well be an answer that happens to have a name.
  const auto call = read_unusual_call(std::string_view(held_).substr(held_.find('{')),
                                      form_->syntax == CallSyntax::llama);
  if (!call || !begin_call(call->name)) return give_up_call();
  arguments() = call->arguments;
  is_in_call_ = false;
  return enter(&AnswerParser::after_list_item);
}

// Reads f[CALL_ID]abcdefghi[ARGS]{. The model's id is not used, since it could repeat.
bool AnswerParser::in_mistral_header() {
  std::string_view name;
  std::string_view id;
  Lookahead look = Lookahead(rest()).space().name(name);
  look.optionally(Lookahead(look).text("[CALL_ID]").name(id))
      .optionally("[ARGS]")
      .space()
      .before("{");
  if (must_wait(look)) return false;
  if (!look.matches() || !begin_call(name)) return enter(&AnswerParser::in_json_header);
  take(look.length());
  return stream_arguments(&AnswerParser::after_call);
}

bool AnswerParser::in_xml_header() {
  std::string_view name;
  const Lookahead look = Lookahead(rest()).token("<function=").name(name).text(">");
  if (must_wait(look)) return false;
  if (!look.matches() || !begin_call(name)) return enter(&AnswerParser::in_json_header);
  take(look.length());
  return enter(&AnswerParser::between_parameters);
}

bool AnswerParser::in_arguments() {
  if (rest().empty()) return false;
  arguments() += take(scanner_.scan(rest()));
  if (!scanner_.has_ended) return false;
  is_in_call_ = false;
  return enter(after_arguments_);
}

bool AnswerParser::between_parameters() {
  const Lookahead start = Lookahead(rest()).space();
  if (!has_parameters_ && Lookahead(start).text("{").matches()) {
    take(start.length());
    return stream_arguments(&AnswerParser::after_call);
  }
  std::string_view key;
  const Lookahead look = Lookahead(start).text("<parameter=").until(">", key).optionally("\n");
  if (look.is_undecided()) return false;

  std::string& out = arguments();
  if (!has_parameters_) out += '{';
  if (!look.matches()) {
    out += '}';
    is_in_call_ = false;
    return enter(&AnswerParser::after_call);
  }
  take(look.length());
  if (std::exchange(has_parameters_, true)) out += ", ";
  out += json_string(key);
  const auto known = tool_->encodings.find(key);
  encoding_ = known == tool_->encodings.end() ? ValueEncoding::json : known->second;
  out += encoding_ == ValueEncoding::text ? ": \"" : ": ";
  return enter(&AnswerParser::in_parameter);
}

bool AnswerParser::in_parameter() {
  const Stretch stretch = take_until("</parameter>");
  held_ += stretch.text;
  if (encoding_ != ValueEncoding::text && !stretch.is_last && !has_ended_) return false;

  // The line break before the closing tag is no part of the value.
  const size_t length = held_.size() - (held_.ends_with('\n') ? 1 : 0);
  const std::string_view value(held_.data(), length);
  if (encoding_ == ValueEncoding::text) {
    // The string is streamed, so its quotes are written apart from its text.
    const std::string quoted = json_string(value);
    if (!value.empty()) arguments().append(quoted, 1, quoted.size() - 2);
    if (stretch.is_last) arguments() += '"';
  } else {
    arguments() += parameter_json(value, encoding_);
  }
  held_.erase(0, stretch.is_last || has_ended_ ? held_.size() : length);
  return stretch.is_last && enter(&AnswerParser::between_parameters);
}

bool AnswerParser::after_json_arguments() {
  std::string_view id;
  Lookahead look(rest());
  look.optionally(
      Lookahead(look).token(",").token(R"("id")").token(":").token("\"").until("\"", id));
  return skip_markup(look.token("}")) && enter(&AnswerParser::after_list_item);
}

bool AnswerParser::after_list_item() {
  if (!is_in_list_) return enter(&AnswerParser::after_call);
  const Lookahead comma = Lookahead(rest()).token(",");
  if (comma.matches()) {
    held_ = take(comma.length());
    return enter(&AnswerParser::in_json_header);
  }
  return skip_markup(Lookahead(rest()).token("]")) && enter(&AnswerParser::after_call);
}

bool AnswerParser::after_call() {
  Lookahead look(rest());
  if (form_->syntax == CallSyntax::harmony) {
    return skip_markup(look.space().one_of({"<|call|>", "<|end|>"})) &&
           enter(&AnswerParser::in_harmony_header);
  }
  look.optionally(Lookahead(look).token("</function>"));
  look.optionally(Lookahead(look).token(form_->syntax == CallSyntax::llama ? ";" : "</tool_call>"));
  return skip_markup(look) && enter(&AnswerParser::before_content);
}

// Reads <|start|>assistant<|channel|>commentary to=functions.f <|constrain|>json<|message|>
bool AnswerParser::in_harmony_header() {
  const Lookahead start = Lookahead(rest()).space().one_of({"<|start|>", "<|channel|>", "to="});
  if (must_wait(start)) return false;
  std::string_view header;
  const Lookahead look = Lookahead(rest()).until("<|message|>", header);
  if (start.matches() && must_wait(look)) return false;
  if (!start.matches() || (!look.matches() && !look.is_undecided())) {
    return enter(&AnswerParser::in_final_content);
  }

  take(look.matches() ? look.length() : header.size());
  if (look.matches() && begin_call(name_after(header, form_->call_opener()))) {
    return stream_arguments(&AnswerParser::after_call);
  }
  const std::string_view recipient = name_after(header, "to=");
  is_analysis_ = recipient.empty() && name_after(header, "<|channel|>") == "analysis";
  if (!look.matches() && recipient.empty()) return false;

  std::string& to = is_analysis_ ? answer_->reasoning : answer_->content;
  if (std::exchange(is_analysis_ ? has_analysis_ : has_text_, true)) to += '\n';
  if (!recipient.empty()) to.append("to=").append(recipient) += ' ';
  return enter(form_->is_formatted && !is_analysis_ ? &AnswerParser::in_final_content
                                                    : &AnswerParser::in_harmony_message);
}

bool AnswerParser::in_harmony_message() {
  const Stretch stretch = take_until("<|end|>");
  (is_analysis_ ? answer_->reasoning : answer_->content) += stretch.text;
  return stretch.is_last && enter(&AnswerParser::in_harmony_header);
}

}  // namespace plait::chat
