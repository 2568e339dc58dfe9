#include "cli/answer_printer.h"

#include <iostream>
#include <string>
#include <utility>

#include "base/stdout_columns.h"
#include "base/utf8.h"
#include "cli/print.h"

namespace plait::cli {
namespace {

std::string without_controls(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const utf8::Character character = utf8::first_character(text);
    const char32_t code = character.code;
    const bool is_control = code < ' ' || (code >= 0x7F && code < 0xA0);
    if (!is_control || code == '\n' || code == '\t') utf8::append(shown, code);
    text.remove_prefix(character.bytes);
  }
  return shown;
}

void print_reasoning(const std::string& text) {
  if (!text.empty()) std::cerr << (stderr_takes_escapes() ? "\x1b[2m" + text + "\x1b[0m" : text);
}

}  // namespace

void AnswerPrinter::add_reasoning(std::string_view text) {
  if (text.empty()) return;
  is_reasoning_ = true;
  print_reasoning(reasoning_.add(without_controls(text), stderr_columns()));
}

void AnswerPrinter::add_text(std::string_view text) {
  if (text.empty()) return;
  end_reasoning();
  print(is_terminal_ ? text_.add(without_controls(text), stdout_columns()) : std::string(text));
}

void AnswerPrinter::finish() {
  end_reasoning();
  print(text_.finish() + "\n");
}

void AnswerPrinter::end_reasoning() {
  if (!std::exchange(is_reasoning_, false)) return;
  print_reasoning(reasoning_.finish());
  std::cerr << "\n\n";
}

}  // namespace plait::cli
