// Both kinds of child process.
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/child_process.h"
#include "base/descriptors.h"
#include "base/timed_child.h"
#include "base/windows/win32.h"

namespace plait {
namespace {

struct Pipe {
  OwnedHandle reader;
  OwnedHandle writer;
};

Pipe make_pipe() {
  HANDLE reader = nullptr;
  HANDLE writer = nullptr;
  if (!::CreatePipe(&reader, &writer, nullptr, 0)) return {};
  return {own(reader), own(writer)};
}

// A null or closed handle becomes the null device.
OwnedHandle copy_of(HANDLE handle, bool is_inheritable) {
  HANDLE self = ::GetCurrentProcess();
  HANDLE copy = nullptr;
  if (handle != INVALID_HANDLE_VALUE &&
      ::DuplicateHandle(self, handle, self, &copy, 0, is_inheritable, DUPLICATE_SAME_ACCESS)) {
    return own(copy);
  }
  SECURITY_ATTRIBUTES security{sizeof security, nullptr, is_inheritable};
  return own(::CreateFileW(L"NUL", GENERIC_READ | GENERIC_WRITE, kShareAll, &security,
                           OPEN_EXISTING, 0, nullptr));
}

// This is the inverse of CommandLineToArgvW(): backslashes are special only before a quote.
std::wstring command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    line += line.empty() ? "\"" : " \"";
    size_t backslashes = 0;
    for (const char letter : word) {
      if (letter == '"') line.append(backslashes + 1, '\\');
      backslashes = letter == '\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, '\\').append("\"");
  }
  return to_wide(line);
}

// Gives null if it fails. The child inherits only its three streams, and Ctrl-C misses it.
OwnedHandle spawn(const std::vector<std::string>& command, HANDLE input, HANDLE output) {
  const std::array streams = {copy_of(input, true), copy_of(output, true),
                              copy_of(::GetStdHandle(STD_ERROR_HANDLE), true)};
  std::array handles = {streams[0].get(), streams[1].get(), streams[2].get()};
  SIZE_T list_bytes = 0;
  ::InitializeProcThreadAttributeList(nullptr, 1, 0, &list_bytes);
  std::vector<std::byte> list(list_bytes);
  STARTUPINFOEXW start{};
  start.lpAttributeList = reinterpret_cast<LPPROC_THREAD_ATTRIBUTE_LIST>(list.data());
  ::InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &list_bytes);
  ::UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                              handles.data(), sizeof handles, nullptr, nullptr);
  start.StartupInfo.cb = sizeof start;
  start.StartupInfo.dwFlags = STARTF_USESTDHANDLES;
  start.StartupInfo.hStdInput = handles[0];
  start.StartupInfo.hStdOutput = handles[1];
  start.StartupInfo.hStdError = handles[2];
  DWORD flags = EXTENDED_STARTUPINFO_PRESENT | CREATE_NEW_PROCESS_GROUP;
  if (::GetConsoleOutputCP() == 0) flags |= CREATE_NO_WINDOW;  // It would open a console.
  PROCESS_INFORMATION child{};
  ::CreateProcessW(nullptr, command_line(command).data(), nullptr, nullptr, TRUE, flags, nullptr,
                   nullptr, &start.StartupInfo, &child);
  ::DeleteProcThreadAttributeList(start.lpAttributeList);
  const OwnedHandle thread = own(child.hThread);
  return own(child.hProcess);
}

std::optional<DWORD> exit_code_within(HANDLE process, DWORD milliseconds) {
  DWORD code = 0;
  if (::WaitForSingleObject(process, milliseconds) == WAIT_TIMEOUT) return std::nullopt;
  ::GetExitCodeProcess(process, &code);
  return code;
}

// An anonymous pipe has no read with a timeout, so it is polled.
ChildAnswer read_answer(HANDLE pipe, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  std::string text;
  std::array<char, 4096> buffer{};
  while (!text.ends_with('\n')) {
    DWORD waiting = 0;
    if (!::PeekNamedPipe(pipe, nullptr, 0, nullptr, &waiting, nullptr)) {
      return {ChildAnswer::Status::ended};
    }
    if (waiting > 0) {
      const std::int64_t count = read_some(descriptor_of(pipe), buffer);
      if (count <= 0) return {ChildAnswer::Status::ended};
      text.append(buffer.data(), count);
    } else if (std::chrono::steady_clock::now() >= deadline) {
      return {ChildAnswer::Status::timed_out};
    } else {
      ::Sleep(5);
    }
  }
  text.pop_back();
  return {ChildAnswer::Status::answered, text};
}

LONG WINAPI end_without_a_dialog(EXCEPTION_POINTERS* fault) {
  ::TerminateProcess(::GetCurrentProcess(), fault->ExceptionRecord->ExceptionCode);
  return EXCEPTION_EXECUTE_HANDLER;
}

HANDLE pipe_to_parent = nullptr;

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command) {
  Pipe down = make_pipe();
  Pipe up = make_pipe();
  OwnedHandle process;
  if (down.reader && up.reader) process = spawn(command, down.reader.get(), up.writer.get());
  if (!process) fail_to("run", command[0]);
  process_ = descriptor_of(process.release());
  input_ = descriptor_of(down.writer.release());
  output_ = descriptor_of(up.reader.release());
}

ChildProcess::~ChildProcess() {
  close_file(input_);
  if (!exit_code_within(handle_of(process_), 3000)) ::TerminateProcess(handle_of(process_), 1);
  close_file(process_);
  close_file(output_);
}

std::optional<int> ChildProcess::exit_status() {
  if (const auto code = exit_code_within(handle_of(process_), 0)) status_ = static_cast<int>(*code);
  return status_;
}

ChildAnswer ask_child(const std::vector<std::string>& command, std::chrono::milliseconds limit) {
  Pipe pipe = make_pipe();
  const OwnedHandle child = pipe.reader ? spawn(command, nullptr, pipe.writer.get()) : nullptr;
  if (!child) return {ChildAnswer::Status::not_started};
  pipe.writer.reset();
  // The job ends the child when its handle closes, as it does however this process ends.
  const OwnedHandle job = own(::CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  ::SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  ::AssignProcessToJobObject(job.get(), child.get());

  ChildAnswer answer = read_answer(pipe.reader.get(), limit);
  if (answer.status == ChildAnswer::Status::ended) {
    constexpr DWORD kAborted = 3;
    const DWORD code = exit_code_within(child.get(), 1000).value_or(0);
    // An exception's code has the high bit set.
    if (code == kAborted || code >> 31 != 0) answer.status = ChildAnswer::Status::crashed;
  }
  ::TerminateProcess(child.get(), 1);
  exit_code_within(child.get(), 5000);  // One that is stuck in a driver does not end.
  return answer;
}

// Libraries print to the standard output, so the answer's pipe is taken away from there.
void begin_as_child() {
  ::SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  ::SetUnhandledExceptionFilter(end_without_a_dialog);
  pipe_to_parent = copy_of(::GetStdHandle(STD_OUTPUT_HANDLE), false).release();
  std::freopen("NUL", "wb", stdout);
  ::SetStdHandle(STD_OUTPUT_HANDLE, copy_of(nullptr, false).release());
}

void answer_parent(std::string_view line) {
  const bool is_sent = write_all(descriptor_of(pipe_to_parent), std::string(line) + '\n');
  ::TerminateProcess(::GetCurrentProcess(), is_sent ? 0 : 1);
  std::abort();
}

}  // namespace plait
