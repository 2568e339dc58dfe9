#include "base/mapped_file.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/descriptors.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/virtual_memory.h"

namespace plait {

MappedFile::MappedFile(std::shared_ptr<const InputFile> file)
    : file_(std::move(file)),
      mapping_(std::make_unique<FileMapping>(file_->descriptor_, file_->size(), file_->path())),
      stamp_(settled_stamp()) {}

MappedFile::~MappedFile() = default;

// File times advance in ticks, so a write in the same tick as the last one would not show. This
// waits for that tick to end. (Git calls the same problem "racily clean" files.)
FileStamp MappedFile::settled_stamp() const {
  using namespace std::chrono_literals;
  const FileStamp stamp = file_->stamp();
  const std::chrono::nanoseconds changed(stamp.changed_ns);
  const std::chrono::nanoseconds tick = changed % 1s == 0s ? 2000ms : 20ms;  // FAT has the longest.
  const auto age = std::chrono::system_clock::now().time_since_epoch() - changed;
  if (age >= 0s && age < tick) std::this_thread::sleep_for(tick - age);
  return stamp;
}

MappedFile::Part MappedFile::fetch(std::int64_t offset, std::int64_t bytes) {
  PLAIT_CHECK(offset >= 0 && bytes >= 0 && bytes <= file_->size() - offset);
  mapping_->prefetch(offset, bytes);
  const std::span<const std::byte> content(mapping_->data() + offset, static_cast<size_t>(bytes));
  const Part part{content, xxh3(content)};
  if (mapping_->has_faulted()) fail_to("read", file_->path(), make_error_code(std::errc::io_error));
  const std::lock_guard lock(mutex_);
  parts_.push_back(part);
  return part;
}

MappedFile::State MappedFile::check() {
  const std::lock_guard lock(mutex_);
  const FileStamp before = stamp_;
  const bool had_writer = mapping_->take_news_of_writer();
  if (!has_changed_ && !mapping_->has_faulted() && (had_writer || file_->stamp() != before)) {
    stamp_ = settled_stamp();
    has_changed_ =
        std::ranges::any_of(parts_, [](const Part& part) { return xxh3(part.bytes) != part.xxh3; });
  }
  if (has_changed_ || mapping_->has_faulted()) return State::changed;
  return had_writer || stamp_.shows_write_since(before) ? State::rewritten : State::unchanged;
}

}  // namespace plait
