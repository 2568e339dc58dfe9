#include "engine/disk_cache/saver.h"

#include <algorithm>
#include <set>

#include "base/log.h"

namespace plait::engine {
namespace {

// If the disk falls this far behind, the oldest prefixes are given up.
std::int64_t max_noted_tokens(int context_tokens) {
  return 2 * std::int64_t{context_tokens} + (1 << 18);
}

}  // namespace

std::int64_t Saver::memory_bytes(const program::CacheLayout& layout, int context_tokens) {
  constexpr std::int64_t kBytesPerPage = 96;  // A Page, and a key in keep_only_missing().
  const std::int64_t for_block =
      kPageTokens * std::int64_t{sizeof(TokenId)} + kBytesPerPage * std::ssize(layout.groups);
  return max_noted_tokens(context_tokens) / kPageTokens * for_block + kv::EntryFolder::kMemoryBytes;
}

Saver::Saver(const PageStore& store, int context_tokens)
    : store_(store),
      max_weight_(max_noted_tokens(context_tokens)),
      buffer_(store.buffer_bytes(), "the prefix cache") {
  start_guarded([this] { store_.folder().trim(); });
}

std::int64_t Saver::Prefix::weight() const {
  return std::ssize(tokens) + std::ssize(salt) + std::int64_t{sizeof(Prefix)} +
         std::ssize(images) * std::int64_t{sizeof(kv::ImageRun) / sizeof(TokenId)};
}

void Saver::note(const kv::PrefixKey& key, std::span<const TokenId> tokens) {
  tokens = tokens.first(tokens.size() / kPageTokens * kPageTokens);
  if (tokens.empty()) return;
  noted_.push_back({std::string(key.salt),
                    {key.images.begin(), key.images.end()},
                    key.long_rope,
                    key.adapter,
                    {tokens.begin(), tokens.end()}});
  weight_ += noted_.back().weight();
  while (weight_ > max_weight_ && !noted_.empty()) drop_front(noted_);
}

void Saver::drop_front(std::deque<Prefix>& prefixes) {
  weight_ -= prefixes.front().weight();
  prefixes.pop_front();
}

void Saver::advance(kv::Cache& cache, DiskTask::Time deadline, bool is_urgent) {
  while (has_work()) {
    if (task_.is_started()) {
      if (!task_.ends_by(is_urgent || !missing_.empty() ? deadline : DiskTask::Time())) return;
      finish_task();
    }
    start_task(cache);
    if (DiskTask::Time::clock::now() >= deadline) return;
  }
}

void Saver::flush(kv::Cache& cache) {
  while (task_.is_started() || has_work()) {
    if (task_.is_started()) {
      if (!task_.ends_by(task_.overdue_at())) return;
      finish_task();
    }
    start_task(cache);
  }
}

void Saver::start_guarded(std::function<void()> work) {
  task_.start([this, work = std::move(work)] {
    try {
      work();
    } catch (const std::exception& fault) {
      has_failed_ = true;
      if (std::exchange(has_warned_, true)) return;
      log::warning("Some prefixes are not kept in {}. {}", store_.folder().path().string(),
                   fault.what());
    }
  });
}

void Saver::finish_task() {
  task_.finish();
  if (!checking_.empty()) missing_.swap(checking_);
  if (!std::exchange(has_failed_, false)) return;
  while (!missing_.empty()) drop_front(missing_);
}

// Prefixes are checked only once all earlier ones are written, or they would find the same pages
// missing.
void Saver::start_task(kv::Cache& cache) {
  copy_missing(cache);
  if (missing_.empty()) {
    for (Prefix& prefix : noted_) list_pages(cache, prefix);
    checking_.swap(noted_);
  }
  if (entries_.empty() && checking_.empty()) return;
  start_guarded([this] {
    if (!entries_.empty()) store_.folder().write(entries_);
    keep_only_missing();
  });
}

void Saver::copy_missing(kv::Cache& cache) {
  entries_.clear();
  std::vector<StagedPage> staged;
  std::span<std::byte> room(buffer_.data(), store_.buffer_bytes());
  for (; !missing_.empty(); drop_front(missing_)) {
    Prefix& prefix = missing_.front();
    if (prefix.pages.empty()) continue;
    const kv::CachedPrefix cached(cache, prefix.key(), prefix.tokens);
    const BlockHashes hashes = store_.hashes_of(prefix.key(), prefix.tokens);
    for (; !prefix.pages.empty(); prefix.pages.pop_back()) {
      const auto [place, used] = prefix.pages.back();
      const std::int64_t bytes = store_.bytes_in(place.group);
      if (bytes > std::ssize(room)) return store_.save(staged);
      if (cached.find(place) == kNoPage) continue;
      staged.push_back({place, cached.find(place), room.first(bytes)});
      entries_.push_back({PageStore::key_of(hashes, place), room.first(bytes), used});
      room = room.subspan(bytes);
    }
  }
  store_.save(staged);
}

// Each page counts as used a little earlier than the one before, so that eviction shortens a prefix
// from its end. What would evict the prefix's own start is left out.
void Saver::list_pages(kv::Cache& cache, Prefix& prefix) const {
  const kv::CachedPrefix cached(cache, prefix.key(), prefix.tokens);
  kv::UseTime used = kv::UseTime::clock::now();
  std::int64_t room = store_.folder().kept_bytes();
  prefix.pages.clear();
  for (const kv::PrefixPage place : cached.by_worth()) {
    if (store_.bytes_in(place.group) == 0) continue;
    room -= kv::EntryFolder::bytes_on_disk(store_.bytes_in(place.group));
    if (room < 0) break;
    prefix.pages.push_back({place, used});
    used -= std::chrono::microseconds(1);
  }
  std::ranges::reverse(prefix.pages);
}

void Saver::keep_only_missing() {
  std::set<kv::EntryKey> seen;
  for (Prefix& prefix : checking_) {
    const BlockHashes hashes = store_.hashes_of(prefix.key(), prefix.tokens);
    std::erase_if(prefix.pages, [&](const Page& page) {
      const kv::EntryKey key = PageStore::key_of(hashes, page.place);
      return !seen.insert(key).second ||
             store_.folder().touch(key, store_.bytes_in(page.place.group), page.used);
    });
  }
}

}  // namespace plait::engine
