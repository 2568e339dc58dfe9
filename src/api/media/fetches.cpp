#include "api/media/fetches.h"

#include <algorithm>
#include <utility>

#include "api/media/sources.h"
#include "base/ascii.h"
#include "base/error.h"

namespace plait::api {
namespace {

constexpr size_t kTransferBytes = 256 * kKiB;  // A thread, libcurl's buffers and a TLS session.

bool is_file_url(std::string_view url) { return starts_ignoring_case(url, "file:"); }

}  // namespace

std::optional<Image> Fetches::find(const std::string& url, const std::string& field) {
  is_file_url(url) ? check_file_url(url, rules_) : check_web_url(url, rules_);
  const Entry& entry = entries_.try_emplace(field, Entry{url}).first->second;
  if (entry.image) WorkingMemory::take(entry.image->bytes().size());
  return entry.image;
}

void Fetches::run(const std::function<bool()>& is_cancelled) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + kMaxFetchTime;
  for (auto& [field, entry] : entries_) {
    if (entry.image) continue;
    const auto time = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    std::string bytes;
    try {
      bytes = fetch(entry.url, time, is_cancelled);
    } catch (const Error& error) {
      reject(field, "{}: {}.", field, error.what());
    }
    entry.image.emplace(std::move(bytes), field);
  }
}

std::string Fetches::fetch(const std::string& url, std::chrono::milliseconds time,
                           const std::function<bool()>& is_cancelled) {
  const size_t max_bytes = kMaxFetchedBytes - fetched_bytes_;
  std::string bytes;
  // While it moves to a larger block, it is in memory twice.
  const auto make_room = [&](size_t size) {
    if (size > max_bytes) {
      fail("the images that one request names may have {} in all", format_bytes(kMaxFetchedBytes));
    }
    if (size <= bytes.capacity()) return;
    size = std::max(size, 2 * bytes.capacity());
    memory_.resize(kTransferBytes + fetched_bytes_ + bytes.size() + size);
    bytes.reserve(size);
  };
  const auto add = [&](std::string_view more) {
    make_room(bytes.size() + more.size());
    bytes += more;
  };
  memory_.resize(kTransferBytes + fetched_bytes_);
  const FetchSink sink{make_room, add, is_cancelled};
  is_file_url(url) ? read_local_file(url, rules_, sink) : download(url, rules_, time, sink);
  bytes.shrink_to_fit();
  fetched_bytes_ += bytes.size();
  memory_.shrink_to(fetched_bytes_);
  return bytes;
}

}  // namespace plait::api
