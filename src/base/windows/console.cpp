#include "base/windows/console.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iostream>

#include "base/ctrl_c.h"
#include "base/descriptors.h"
#include "base/process.h"
#include "base/stdout_columns.h"
#include "base/windows/win32.h"

namespace plait {
namespace {

// The C runtime would pass UTF-8 through the console's code page. Changing that would affect the
// shell too, so the streams go around it.
class ConsoleBuffer final : public std::streambuf {
 public:
  explicit ConsoleBuffer(HANDLE console) : console_(descriptor_of(console)) {}

 private:
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    return write_all(console_, {text, static_cast<size_t>(count)}) ? count : 0;
  }
  int_type overflow(int_type code) override {
    if (code == traits_type::eof()) return 0;
    const char byte = traits_type::to_char_type(code);
    return xsputn(&byte, 1) == 1 ? code : traits_type::eof();
  }

  Descriptor console_;
};

void prepare_console(DWORD number, std::ostream& stream) {
  HANDLE console = ::GetStdHandle(number);
  DWORD mode = 0;
  if (!::GetConsoleMode(console, &mode)) return;
  ::SetConsoleMode(console, mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  stream.rdbuf(new ConsoleBuffer(console));  // It must last as long as the stream, past exit().
}

bool has_typed_ahead(HANDLE console) {
  std::array<INPUT_RECORD, 64> events{};
  DWORD count = 0;
  ::PeekConsoleInputW(console, events.data(), events.size(), &count);
  return std::any_of(events.begin(), events.begin() + count, [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown &&
           event.Event.KeyEvent.uChar.UnicodeChar != 0;
  });
}

}  // namespace

void prepare_standard_streams() {
  for (std::FILE* stream : {stdin, stdout, stderr}) ::_setmode(::_fileno(stream), _O_BINARY);
  prepare_console(STD_OUTPUT_HANDLE, std::cout);
  prepare_console(STD_ERROR_HANDLE, std::cerr);
}

bool stdin_is_terminal() { return is_console(::GetStdHandle(STD_INPUT_HANDLE)); }
bool stdout_is_terminal() { return is_console(::GetStdHandle(STD_OUTPUT_HANDLE)); }

bool stderr_takes_escapes() {
  DWORD mode = 0;
  return ::GetConsoleMode(::GetStdHandle(STD_ERROR_HANDLE), &mode) &&
         (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0 && environment_variable("TERM") != "dumb";
}

static int columns_of(DWORD stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!::GetConsoleScreenBufferInfo(::GetStdHandle(stream), &screen)) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

int stdout_columns() { return columns_of(STD_OUTPUT_HANDLE); }
int stderr_columns() { return columns_of(STD_ERROR_HANDLE); }

ConsoleLine read_console_line() {
  using enum ConsoleLine::End;
  constexpr wchar_t kCtrlD = 4;
  constexpr wchar_t kCtrlZ = 26;
  // The console takes no longer line than the buffer of the read that starts it.
  constexpr DWORD kMaxCharacters = 16000;
  HANDLE console = ::GetStdHandle(STD_INPUT_HANDLE);
  CONSOLE_READCONSOLE_CONTROL control{sizeof control, 0, 1U << kCtrlD | 1U << L'\n', 0};
  const CtrlC caught;
  std::wstring text(kMaxCharacters, L'\0');
  DWORD count = 0;
  ::SetLastError(ERROR_SUCCESS);
  const bool is_read = ::ReadConsoleW(console, text.data(), kMaxCharacters, &count, &control);
  if (!is_read || count == 0) {
    // The signal comes on another thread, and must still find its handler.
    for (int waits = 0; waits < 50 && !caught.was_pressed(); ++waits) ::Sleep(10);
    return {caught.was_pressed() ? ctrl_c : end_of_input};
  }
  text.resize(count);
  if (text[0] == kCtrlD || text[0] == kCtrlZ) return {end_of_input};
  const bool is_entered = text.ends_with(L"\r\n");
  std::erase_if(text,
                [](wchar_t unit) { return unit == L'\r' || unit == L'\n' || unit == kCtrlD; });
  if (!is_entered) std::fputc('\n', stderr);
  return {is_entered && !has_typed_ahead(console) ? enter : line_break, from_wide(text)};
}

}  // namespace plait
