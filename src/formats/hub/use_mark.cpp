#include "formats/hub/use_mark.h"

#include <charconv>
#include <filesystem>
#include <random>
#include <set>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/partial_file.h"
#include "base/process.h"
#include "formats/hub/cache.h"

namespace plait::formats::hub {
namespace {

constexpr std::string_view kMarkPrefix = "plait-";  // The process and a random number follow.

std::filesystem::path marks_folder(const std::string& repository) {
  return Cache(repository, Settings::from_environment()).locks_folder();
}

// Removes the marks of processes that were killed.
bool is_held(const std::filesystem::path& mark) {
  const Descriptor file = open_file(mark, OpenMode::read);
  std::error_code ignored;
  if (file == kNoDescriptor) return exists(mark, ignored);
  const bool is_free = lock_if_free(file);
  close_file(file);
  if (is_free) remove(mark, ignored);
  return !is_free;
}

}  // namespace

struct UseMark::State {
  explicit State(const std::filesystem::path& at) : path(at), lock(at, [] {}) {}
  ~State() {
    std::error_code ignored;
    remove(path, ignored);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  std::filesystem::path path;
  FileLock lock;
};

UseMark::UseMark(const std::string& repository) {
  if (repository.empty()) return;
  processes_using(repository);
  const std::filesystem::path folder = marks_folder(repository);
  std::error_code ignored;
  create_directories(folder, ignored);
  try {
    // Another process may take the file for a stale one just before it is locked.
    while (!state_ || !exists(state_->path, ignored)) {
      state_ =
          std::make_unique<State>(folder / fmt::format("{}{}-{:08x}.lock", kMarkPrefix,
                                                       own_process_id(), std::random_device()()));
    }
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
}

UseMark::UseMark(UseMark&& other) noexcept = default;
UseMark::~UseMark() = default;

std::vector<int> processes_using(const std::string& repository) {
  std::set<int> processes;
  std::error_code error;
  for (std::filesystem::directory_iterator at(marks_folder(repository), error), end; at != end;
       at.increment(error)) {
    const std::string name = at->path().filename().string();
    if (!name.starts_with(kMarkPrefix) || !is_held(at->path())) continue;
    int process = 0;
    std::from_chars(name.data() + kMarkPrefix.size(), name.data() + name.size(), process);
    processes.insert(process);
  }
  return {processes.begin(), processes.end()};
}

}  // namespace plait::formats::hub
