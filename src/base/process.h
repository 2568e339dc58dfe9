// What the program needs to know or change about its own process.
#pragma once
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

std::filesystem::path own_executable();
// A path that starts this very program, where possible even after an upgrade has replaced its file.
std::filesystem::path running_executable();
// The file that holds plait's code: the shared library, or the executable. It may be empty.
std::filesystem::path own_module();
std::string executable_file_name(std::string_view name);  // Adds ".exe" on Windows.

// These two give UTF-8, and leave out the program's name.
std::vector<std::string> own_arguments();
std::vector<std::string> arguments_of_main(int argc, char** argv);

int own_process_id();

// Unlike getenv() on Windows, it gives UTF-8.
std::optional<std::string> environment_variable(const std::string& name);
// Call it before any other thread starts.
void set_environment(const std::string& name, const std::string& value);

// As Python's expanduser() and expandvars() do on this platform: replaces a leading ~ and the
// variables that are set.
std::string expand_path(std::string path);

// Makes a write to a closed connection fail, where it would end the process.
void ignore_broken_pipes();
void ignore_broken_pipes_in_this_thread();

void call_in_forked_children(void (*function)());

// How often this process has been told to continue since the first call. Launchers do that just
// before they end a job.
int times_continued();

// For main(). A standard stream that is closed stays unusable, but no file or socket can then take
// its place and get the log. On Windows, the streams pass bytes unchanged, and until the program
// ends the console takes UTF-8 and escape sequences.
void prepare_standard_streams();

bool stdin_is_terminal();
bool stdout_is_terminal();
bool stderr_takes_escapes();  // Whether it is a terminal that has colours and can redraw a line.
int stderr_columns();         // It is 0 if it is not known.

// Lifts the limit on open files, often 1,024, as far as the system allows. A connection takes one.
void raise_open_file_limit();

}  // namespace plait
