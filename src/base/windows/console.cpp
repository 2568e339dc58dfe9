#include "base/windows/console.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/ctrl_c.h"
#include "base/process.h"
#include "base/windows/win32.h"

namespace plait {
namespace {

UINT shell_code_page = 0;

// The console outlives the program, and the shell expects its own code page.
void restore_code_page() {
  std::fflush(nullptr);
  ::SetConsoleOutputCP(shell_code_page);
}

BOOL WINAPI restore_code_page_before_ending(DWORD /*event*/) {
  ::SetConsoleOutputCP(shell_code_page);
  return FALSE;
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
  for (const DWORD stream : {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE}) {
    HANDLE console = ::GetStdHandle(stream);
    if (DWORD mode = 0; ::GetConsoleMode(console, &mode)) {
      ::SetConsoleMode(console,
                       mode | ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
  shell_code_page = ::GetConsoleOutputCP();
  if (shell_code_page == 0 || shell_code_page == CP_UTF8) return;
  // Handlers that are added later come first, so this one runs only if Ctrl-C ends the program.
  ::SetConsoleCtrlHandler(restore_code_page_before_ending, TRUE);
  std::atexit(restore_code_page);
  ::SetConsoleOutputCP(CP_UTF8);
}

bool stdin_is_terminal() { return is_console(::GetStdHandle(STD_INPUT_HANDLE)); }
bool stdout_is_terminal() { return is_console(::GetStdHandle(STD_OUTPUT_HANDLE)); }

bool stderr_takes_escapes() {
  DWORD mode = 0;
  return ::GetConsoleMode(::GetStdHandle(STD_ERROR_HANDLE), &mode) &&
         (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0 && environment_variable("TERM") != "dumb";
}

int stderr_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!::GetConsoleScreenBufferInfo(::GetStdHandle(STD_ERROR_HANDLE), &screen)) return 0;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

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
