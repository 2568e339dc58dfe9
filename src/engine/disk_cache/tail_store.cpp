#include "engine/disk_cache/tail_store.h"

#include <memory>
#include <utility>

#include "base/log.h"
#include "engine/disk_cache/page_store.h"

namespace plait::engine {

std::optional<std::vector<float>> TailStore::Read::take(DiskTask::Time deadline) {
  if (rows.wait_until(deadline) == std::future_status::ready) return rows.get();
  if (DiskTask::Time::clock::now() > overdue_at) return std::vector<float>();
  return std::nullopt;
}

TailStore::TailStore(kv::EntryFolder folder, std::uint64_t identity, int row_width)
    : folder_(std::move(folder)), identity_(identity), row_width_(row_width) {}

TailStore::~TailStore() {
  if (!tasks_.empty()) tasks_.back().wait_for(DiskTask::kPatience);
}

std::optional<TailStore::Read> TailStore::read(const scheduler::ImageRows& image) {
  if (is_behind()) return std::nullopt;
  const auto result = std::make_shared<std::promise<std::vector<float>>>();
  Read started{result->get_future(), DiskTask::Time::clock::now() + DiskTask::kPatience};
  const size_t floats = size_t{1} * (image.rows - image.tail_row) * row_width_;
  push([this, result, floats, key = key_of(image)] {
    std::vector<float> rows(floats);
    if (!folder_.read(key, std::as_writable_bytes(std::span(rows)))) return result->set_value({});
    result->set_value(std::move(rows));
  });
  return started;
}

void TailStore::write(const scheduler::ImageRows& image) {
  if (is_behind()) return;
  const std::span<const float> tail = image.read(image.tail_row, image.rows - image.tail_row);
  push([this, key = key_of(image), rows = std::vector<float>(tail.begin(), tail.end())]() mutable {
    const std::vector<float> own = std::move(rows);
    try {
      const kv::EntryFolder::Entry entry{key, std::as_bytes(std::span(own)),
                                         kv::UseTime::clock::now()};
      folder_.write({&entry, 1});
    } catch (const std::exception& fault) {
      log::debug("{}", fault.what());  // The saver of pages warns of the same fault.
    }
  });
}

void TailStore::push(std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(std::move(work));
  tasks_.push_back(task->get_future());
  thread_.push([task] { (*task)(); });
}

kv::EntryKey TailStore::key_of(const scheduler::ImageRows& image) const {
  const std::string root = fmt::format("tail {} {} {}", identity_, image.tail_row, image.salt);
  return unforgeable_hash({std::as_bytes(std::span(image.hash)), std::as_bytes(std::span(root))});
}

bool TailStore::is_behind() {
  std::erase_if(tasks_, [](const std::future<void>& task) {
    return task.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  return std::ssize(tasks_) >= kMaxTasks;
}

}  // namespace plait::engine
