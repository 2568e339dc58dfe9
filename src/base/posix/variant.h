// Where Linux and macOS differ in what the files of posix/ need.
#pragma once
#include <sys/stat.h>

#include <array>
#include <cstddef>
#include <ctime>

namespace plait {

struct FileTimes {
  timespec modified;
  timespec changed;
};
FileTimes times_of(const struct stat& status);

bool open_pipe(std::array<int, 2>& ends);  // Both ends are close-on-exec.
char** environment_block();
void die_with_parent();

// These two only give advice.
void prefer_huge_pages(void* start, size_t bytes);
void read_ahead(void* page, size_t bytes);

// Tells when a writer has closed a file, where that is the only sign of a write. The descriptor
// does not block, and has something to read after each such close. It is -1 if there is no need or
// means.
int watch_for_writers(int file);

}  // namespace plait
