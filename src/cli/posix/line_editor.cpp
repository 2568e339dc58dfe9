#include "cli/line_editor.h"

#include <histedit.h>

#include <clocale>
#include <new>
#include <string_view>

#include "base/process.h"
#include "base/strings.h"

namespace plait::cli {
namespace {

constexpr int kHistoryLines = 1000;

const char* editor_prompt(EditLine* /*editor*/) { return ">>> "; }

unsigned char on_ctrl_c(EditLine* editor, wint_t /*key*/) {
  const LineInfoW* line = el_wline(editor);
  const auto length = static_cast<int>(line->lastchar - line->buffer);
  if (length == 0) return CC_EOF;
  el_cursor(editor, length);
  el_deletestr(editor, length);
  return CC_REFRESH;
}

unsigned char on_new_line(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

// The terminal puts marks around what is pasted, so that its line ends do not send it.
unsigned char on_paste(EditLine* editor, wint_t /*key*/) {
  constexpr std::wstring_view kEnd = L"\x1b[201~";
  std::wstring text;
  for (wchar_t character = 0; !text.ends_with(kEnd); text += character) {
    if (el_wgetc(editor, &character) != 1) return CC_EOF;
    if (character == L'\r') character = L'\n';
  }
  text.resize(text.size() - kEnd.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

void add_key(EditLine* editor, const wchar_t* keys, const wchar_t* name,
             unsigned char (*action)(EditLine*, wint_t)) {
  el_wset(editor, EL_ADDFN, name, name, action);
  el_wset(editor, EL_BIND, keys, name, nullptr);
}

void ask_for_paste_marks(bool is_on) {
  if (stderr_takes_escapes()) std::fputs(is_on ? "\x1b[?2004h" : "\x1b[?2004l", stderr);
}

}  // namespace

struct LineEditor::State {
  EditLine* editor = nullptr;
  History* lines = nullptr;
};

LineEditor::LineEditor() : state_(std::make_unique<State>()) {
  auto& [editor, lines] = *state_;
  if (!std::setlocale(LC_CTYPE, "C.UTF-8")) std::setlocale(LC_CTYPE, "");
  editor = el_init("plait", stdin, stderr, stderr);
  lines = history_init();
  if (!editor || !lines) throw std::bad_alloc();
  HistEvent event;
  ::history(lines, &event, H_SETSIZE, kHistoryLines);
  ::history(lines, &event, H_SETUNIQUE, 1);
  el_set(editor, EL_HIST, ::history, lines);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_PROMPT, editor_prompt);
  el_set(editor, EL_SIGNAL, 1);

  add_key(editor, L"^C", L"plait-cancel", on_ctrl_c);
  add_key(editor, L"\\e[200~", L"plait-paste", on_paste);
  add_key(editor, L"\\e\\n", L"plait-new-line", on_new_line);
  for (const auto& [keys, name] : {std::pair{"\\e\\r", "plait-new-line"},
                                   {"^W", "ed-delete-prev-word"},
                                   {"^R", "em-inc-search-prev"},
                                   {"\\e[3~", "ed-delete-next-char"},
                                   {"\\e[1;5C", "em-next-word"},
                                   {"\\e[1;5D", "ed-prev-word"}}) {
    el_set(editor, EL_BIND, keys, name, nullptr);
  }
  el_source(editor, nullptr);  // The user's ~/.editrc.
}

LineEditor::~LineEditor() {
  el_end(state_->editor);
  history_end(state_->lines);
}

std::string_view LineEditor::describe_keys() {
  return "Esc then Enter adds a line. Up and Ctrl-R find earlier messages.";
}

std::optional<std::string> LineEditor::read() {
  auto& [editor, lines] = *state_;
  // While editing, Ctrl-C is an ordinary key. Entering edit mode resets the bindings to the
  // terminal's, so it must come before ours.
  el_set(editor, EL_PREP_TERM, 1);
  el_set(editor, EL_SETTY, "-d", "intr=", nullptr);
  ask_for_paste_marks(true);
  int count = 0;
  const char* typed = el_gets(editor, &count);
  ask_for_paste_marks(false);
  if (!typed) {
    std::fputc('\n', stderr);
    return std::nullopt;
  }
  std::string text = typed;
  if (text.ends_with('\n')) text.pop_back();
  HistEvent event;
  if (!trim(text).empty()) ::history(lines, &event, H_ENTER, text.c_str());
  return text;
}

}  // namespace plait::cli
