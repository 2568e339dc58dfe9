#include "grammar/compiler.h"

#include <chrono>

#include "base/units.h"
#include "grammar/mask_cache.h"
#include "grammar/translate.h"

namespace plait::grammar {
namespace {

using namespace std::chrono_literals;

// Large grammars leave the last part to small ones, which so never wait behind them.
constexpr std::int64_t kSmallGrammarBytes = 256 * kKiB;
constexpr std::int64_t kLargeGrammarsBytes = kMaxNetworkBytes + kMaxSourceBytes + kKiB;
constexpr std::int64_t kAllGrammarsBytes = kLargeGrammarsBytes + 2 * kMiB;

}  // namespace

Compiler::Compiler(text::Tokenizer tokenizer, int usable_ids, std::vector<TokenId> end_ids,
                   std::function<void()> on_ready)
    : tokenizer_(std::move(tokenizer)),
      usable_ids_(usable_ids),
      end_ids_(std::move(end_ids)),
      on_ready_(std::move(on_ready)) {}

Compiler::~Compiler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

std::int64_t Compiler::memory_bytes(int vocabulary, int samples) {
  return Vocabulary::memory_bytes(vocabulary) + kAllGrammarsBytes +
         MaskCache::planned_bytes(vocabulary, samples);
}

std::shared_ptr<const Vocabulary> Compiler::vocabulary() {
  std::call_once(vocabulary_made_, [&] {
    vocabulary_ = std::make_shared<const Vocabulary>(tokenizer_, usable_ids_, end_ids_);
  });
  return vocabulary_;
}

std::shared_ptr<const Grammar> Compiler::compile(const Constraint& constraint) {
  std::string identity = identity_of(constraint);
  std::unique_lock lock(mutex_);
  if (auto grammar = find(identity)) return grammar;
  lock.unlock();
  Network network = translate(constraint);
  std::shared_ptr<const Vocabulary> tokens = vocabulary();
  lock.lock();
  if (auto grammar = find(identity)) return grammar;

  identity.shrink_to_fit();
  const std::int64_t bytes = network.memory_bytes() + std::ssize(identity) + kKiB / 2;
  // Grammars of a size take their turns in order, or a large one might wait for ever.
  const bool must_queue = bytes > kSmallGrammarBytes && !waiting_.empty();
  const bool fits = !must_queue && make_room(bytes);
  const auto grammar = std::make_shared<Grammar>(++serial_, std::move(tokens));
  entries_.push_front({std::move(identity), grammar, bytes, std::nullopt});
  by_identity_[entries_.front().identity] = entries_.begin();
  if (fits) {
    bytes_ += bytes;
    grammar->network_ = std::move(network);
    grammar->is_ready_ = true;
  } else {
    entries_.front().waiting = constraint;
    waiting_.push_back(entries_.begin());
    if (on_ready_ && !thread_.joinable()) thread_ = Thread([this] { run(); });
    woken_.notify_one();
  }
  return grammar;
}

std::shared_ptr<const Grammar> Compiler::find(const std::string& identity) {
  const auto found = by_identity_.find(identity);
  if (found == by_identity_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front().grammar;
}

// Evicts grammars that nobody holds. Returns whether one of that size then fits.
bool Compiler::make_room(std::int64_t bytes) {
  const std::int64_t limit = bytes > kSmallGrammarBytes ? kLargeGrammarsBytes : kAllGrammarsBytes;
  for (auto entry = entries_.end(); bytes_ + bytes > limit && entry != entries_.begin();) {
    if ((--entry)->is_held() || entry->waiting) continue;
    bytes_ -= entry->bytes;
    by_identity_.erase(entry->identity);
    entry = entries_.erase(entry);
  }
  return bytes_ + bytes <= limit;
}

// Gives the oldest waiting grammar if it fits, or else the oldest small one if that does.
Compiler::Entry* Compiler::next_to_compile() {
  std::erase_if(waiting_, [&](std::list<Entry>::iterator entry) {
    if (entry->is_held()) return false;
    by_identity_.erase(entry->identity);
    entries_.erase(entry);
    return true;
  });
  const auto small = std::ranges::find_if(
      waiting_, [](const auto& entry) { return entry->bytes <= kSmallGrammarBytes; });
  for (const auto candidate : {waiting_.begin(), small}) {
    if (candidate == waiting_.end() || !make_room((*candidate)->bytes)) continue;
    Entry* entry = &**candidate;
    waiting_.erase(candidate);
    return entry;
  }
  return nullptr;
}

// Gives false if no grammar can be compiled now.
bool Compiler::compile_next(std::unique_lock<std::mutex>& lock) {
  Entry* entry = next_to_compile();
  if (entry == nullptr) return false;
  bytes_ += entry->bytes;
  const std::shared_ptr<Grammar> grammar = entry->grammar;  // This keeps it from eviction.
  const Constraint constraint = *std::exchange(entry->waiting, std::nullopt);
  lock.unlock();
  grammar->network_ = translate(constraint);  // It was accepted before, so it cannot be refused.
  grammar->is_ready_ = true;
  if (on_ready_) on_ready_();
  lock.lock();
  return true;
}

void Compiler::compile_waiting() {
  std::unique_lock lock(mutex_);
  while (compile_next(lock)) continue;
}

void Compiler::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    // It polls, since nobody says when a grammar is let go.
    if (!compile_next(lock)) woken_.wait_for(lock, waiting_.empty() ? 24h : 20ms);
  }
}

}  // namespace plait::grammar
