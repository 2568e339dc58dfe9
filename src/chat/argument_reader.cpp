#include "chat/argument_reader.h"

#include <array>
#include <utility>

#include "base/json_writer.h"
#include "text/syntax/pieces.h"

namespace plait::chat {

ArgumentReader::ArgumentReader(const text::ArgumentSyntax& syntax, const ParameterTypes* types)
    : syntax_(&syntax),
      types_(types),
      state_(syntax.is_object ? State::in_object : State::between_parameters),
      scanner_(syntax.quote) {}

bool ArgumentReader::read(ArrivingText& input, std::string& json) {
  for (bool goes_on = true; goes_on && state_ != State::done;) {
    goes_on = state_ == State::in_object            ? read_object(input, json)
              : state_ == State::between_parameters ? read_key(input, json)
              : state_ == State::in_bare_value      ? read_bare_value(input, json)
                                                    : read_literal(input, json);
  }
  return state_ == State::done;
}

bool ArgumentReader::read_object(ArrivingText& input, std::string& json) {
  const bool streams = syntax_->quote == "\"";
  (streams ? json : held_) += input.take(scanner_.scan(input.rest()));
  if (!scanner_.has_ended() && !input.has_ended()) return false;
  if (!streams) json += literal_json(held_, syntax_->quote).value_or(held_);
  held_.clear();
  if (scanner_.has_ended()) state_ = State::done;
  return scanner_.has_ended();
}

bool ArgumentReader::read_key(ArrivingText& input, std::string& json) {
  const text::ArgumentSyntax& syntax = *syntax_;
  Lookahead look = input.look().space();
  if (!has_parameters_ &&
      Lookahead(look).text("{").matches()) {  // The model has slipped into JSON.
    input.take(look.length());
    state_ = State::in_object;
    return true;
  }
  if (has_parameters_) look.optionally(Lookahead(look).delimiter(syntax.separator));
  const char key_end = trim(syntax.literal_open)[0];
  const std::string_view barred = trim(syntax.key_open).empty() ? "<\n{}(),\"" : "<\n";
  std::string_view key;
  look.delimiter(syntax.key_open)
      .space()
      .run_of(
          [&](char byte) { return byte != key_end && barred.find(byte) == std::string_view::npos; },
          key);

  // One opener may be the start of the other.
  std::array<const std::string*, 2> openers = {&syntax.string_open, &syntax.literal_open};
  if (openers[0]->size() < openers[1]->size()) std::swap(openers[0], openers[1]);
  if (!syntax.has_bare_strings) openers.fill(&syntax.literal_open);
  look.first_of(openers, [&](Lookahead& tried, const std::string* open) {
    is_literal_ = !syntax.has_bare_strings || *open != syntax.string_open;
    const std::string_view space =
        std::string_view(*open).substr(text::without_trailing_space(*open).size());
    tried.delimiter(*open).optionally(Lookahead(tried).text(space));
  });
  if (look.ran_out()) return false;

  if (!has_parameters_) json += '{';
  if (!look.matches()) {
    json += '}';
    state_ = State::done;
    return true;
  }
  key_ = trim(key);
  input.take(look.length());
  if (std::exchange(has_parameters_, true)) json += ", ";
  is_string_ = !is_literal_ && (!syntax.hides_types() || types_->is_always_string(key_));
  json += json_string(key_) + (is_string_ ? ": \"" : ": ");
  scanner_ = LiteralScanner(syntax.quote == "\"" ? "'" : syntax.quote);
  const bool has_closer = !is_literal_ || !trim(syntax.literal_close).empty();
  state_ = has_closer ? State::in_bare_value : State::in_literal;
  return true;
}

std::string ArgumentReader::json_of(std::string_view value) const {
  if (!is_literal_) return types_->json_of(key_, value, syntax_->quote);
  return literal_json(value, syntax_->quote).value_or(json_string(trim(value)));
}

bool ArgumentReader::read_bare_value(ArrivingText& input, std::string& json) {
  const std::string_view closer = is_literal_ ? syntax_->literal_close : syntax_->string_close;
  const std::string_view mark = trim(closer);
  bool is_closed = false;
  while (!is_closed) {
    const ArrivingText::Stretch stretch = input.take_before(mark);
    held_ += stretch.text;
    if (!stretch.is_last) break;
    const Lookahead look = input.look().text(mark).one_of(syntax_->followers);
    if (look.must_wait()) break;
    is_closed = look.matches() || look.ran_out();
    const std::string_view taken = input.take(is_closed ? mark.size() : 1);
    if (!is_closed) held_ += taken;
  }
  const bool is_over = is_closed || input.has_ended();
  if (!is_string_ && !is_over) return false;

  // The line break before a closing tag is no part of the value.
  std::string_view space = closer.substr(0, closer.find(mark));
  while (!held_.ends_with(space)) space.remove_suffix(1);
  const std::string_view value(held_.data(), held_.size() - space.size());
  if (is_string_) {
    // The string is streamed, so its quotes are written apart from its text.
    const std::string quoted = json_string(value);
    json.append(quoted, 1, quoted.size() - (is_closed ? 1 : 2));
  } else {
    json += json_of(value);
  }
  held_.erase(0, is_over ? held_.size() : value.size());
  if (is_closed) state_ = State::between_parameters;
  return is_closed;
}

bool ArgumentReader::read_literal(ArrivingText& input, std::string& json) {
  held_ += input.take(scanner_.scan(input.rest()));
  if (!scanner_.has_ended() && !input.has_ended()) return false;
  json += json_of(std::exchange(held_, {}));
  if (scanner_.has_ended()) state_ = State::between_parameters;
  return scanner_.has_ended();
}

}  // namespace plait::chat
