// What the program needs to know or change about its own process.
#pragma once
#include <filesystem>
#include <string>
#include <vector>

namespace plait {

std::filesystem::path own_executable();
std::vector<std::string> own_arguments();  // The program's name is left out.
int own_process_id();

// Call it before any other thread starts.
void set_environment(const std::string& name, const std::string& value);

// Makes a write to a closed connection fail, where it would end the process.
void ignore_broken_pipes();

// How often this process has been told to continue since the first call. Launchers do that just
// before they end a job.
int times_continued();

// A standard stream that is closed stays unusable, but no file or socket can then take its place
// and get the log.
void reserve_standard_streams();

bool stdin_is_terminal();
bool stdout_is_terminal();
bool stderr_takes_escapes();  // Whether it is a terminal that has colours and can redraw a line.

// Lifts the limit on open files, often 1,024, as far as the system allows. A connection takes one.
void raise_open_file_limit();

}  // namespace plait
