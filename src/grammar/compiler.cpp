#include "grammar/compiler.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/units.h"
#include "grammar/check.h"
#include "grammar/translate.h"

namespace plait::grammar {
namespace {

using namespace std::chrono_literals;

constexpr std::int64_t kIndexBytesPerId = 96;
constexpr std::int64_t kRuleCacheBytesPerId = 24;

// In the parser's steps, of which a core does some 100 million a second.
constexpr std::int64_t kMaxGrammarWork = 2'000'000'000;
constexpr std::int64_t kMaxWorkAtOnce = 50'000'000;

// For all the grammars that are in use or kept. One may take three quarters.
std::int64_t most_grammar_bytes(int vocabulary) {
  return 16 * kMiB + 192 * std::int64_t{vocabulary};
}

std::vector<std::string> token_texts(const text::Tokenizer& tokenizer, int usable_ids,
                                     std::span<const TokenId> end_ids) {
  std::vector<std::string> texts(usable_ids);
  for (TokenId id = 0; id < usable_ids; ++id) {
    if (std::ranges::count(end_ids, id) == 0) texts[id] = tokenizer.token_bytes(id);
  }
  return texts;
}

}  // namespace

GrammarTokens::GrammarTokens(const text::Tokenizer& tokenizer, int usable_ids,
                             std::span<const TokenId> end_ids)
    : index(token_texts(tokenizer, usable_ids, end_ids), kRuleCacheBytesPerId * usable_ids),
      ordinary(ceil_div(usable_ids, 32)) {
  for (TokenId id = 0; id < usable_ids; ++id) {
    if (!tokenizer.is_special(id)) ordinary[id / 32] |= 1U << (id % 32);
  }
}

Compiler::Compiler(text::Tokenizer tokenizer, int usable_ids, std::vector<TokenId> end_ids,
                   std::function<void()> on_settled)
    : tokenizer_(std::move(tokenizer)),
      usable_ids_(usable_ids),
      end_ids_(std::move(end_ids)),
      on_settled_(std::move(on_settled)),
      most_bytes_(most_grammar_bytes(usable_ids)) {}

Compiler::~Compiler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

std::int64_t Compiler::memory_bytes(int vocabulary, int samples) {
  const std::int64_t mask_bytes = vocabulary / 8;  // The parser has one, and the step another.
  return (kIndexBytesPerId + kRuleCacheBytesPerId) * vocabulary + most_grammar_bytes(vocabulary) +
         2 * mask_bytes * samples;
}

std::shared_ptr<const Grammar> Compiler::compile(const Constraint& constraint) {
  std::string identity = identity_of(constraint);
  std::unique_lock lock(mutex_);
  if (auto grammar = find(identity)) return grammar;
  lock.unlock();
  // The rules are made again in their turn, since a queue of them could fill the memory.
  check(constraint);
  lock.lock();
  if (auto grammar = find(identity)) return grammar;

  const std::int64_t bytes = 2 * std::ssize(identity) + kKiB;
  entries_.push_front({.identity = std::move(identity),
                       .constraint = constraint,
                       .bytes = bytes,
                       .work_left = kMaxGrammarWork,
                       .arrival = ++clock_});
  by_identity_[entries_.front().identity] = entries_.begin();
  auto grammar = find(entries_.front().identity);
  evict();
  return grammar;
}

std::shared_ptr<const Grammar> Compiler::find(const std::string& identity) {
  const auto found = by_identity_.find(identity);
  if (found == by_identity_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  if (!entries_.front().grammar->is_settled()) {
    if (!thread_.joinable()) thread_ = std::thread([this] { run(); });
    woken_.notify_one();
  }
  return entries_.front().grammar;
}

void Compiler::evict() {
  std::int64_t bytes = 0;
  for (const Entry& entry : entries_) bytes += entry.bytes;
  for (auto entry = entries_.end(); bytes > most_bytes_ && entry != entries_.begin();) {
    if ((--entry)->is_held()) continue;
    bytes -= entry->bytes;
    by_identity_.erase(entry->identity);
    entry = entries_.erase(entry);
  }
}

// When memory is short, only the oldest grammar goes on, and it waits for those in use to be freed.
Compiler::Entry* Compiler::next_turn(bool& some_wait) {
  std::int64_t settled_bytes = 0;
  std::int64_t held_bytes = 0;
  std::vector<Entry*> wanted;
  for (Entry& entry : entries_) {
    if (!entry.is_held()) continue;
    held_bytes += entry.bytes;
    if (entry.grammar->is_settled()) {
      settled_bytes += entry.bytes;
    } else {
      wanted.push_back(&entry);
    }
  }
  some_wait = !wanted.empty();
  const bool is_short = held_bytes > most_bytes_;
  if (wanted.empty() || (is_short && settled_bytes > most_bytes_ / 4)) return nullptr;
  return *std::ranges::min_element(wanted, {}, is_short ? &Entry::arrival : &Entry::last_turn);
}

void Compiler::run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    bool some_wait = false;
    Entry* entry = next_turn(some_wait);
    if (entry == nullptr) {
      // Nobody says when a grammar is let go.
      woken_.wait_for(lock, some_wait ? std::chrono::milliseconds(20) : 24h);
      continue;
    }
    const std::shared_ptr<Grammar> grammar = entry->grammar;  // Keeps the entry from eviction.
    lock.unlock();
    const bool is_settled = take_turn(*entry);
    lock.lock();
    entry->last_turn = ++clock_;
    entry->bytes = 2 * std::ssize(entry->identity) +
                   (grammar->masks_ ? grammar->masks_->memory_bytes() : kKiB);
    evict();
    if (!is_settled) continue;
    grammar->is_settled_ = true;
    lock.unlock();
    on_settled_();
    lock.lock();
  }
}

bool Compiler::take_turn(Entry& entry) {
  Grammar& grammar = *entry.grammar;
  try {
    const auto end = std::chrono::steady_clock::now() + 10ms;
    do {
      advance(entry);
    } while (!grammar.masks_->is_complete() && std::chrono::steady_clock::now() < end);
    return grammar.masks_->is_complete();
  } catch (const TooMuchWork&) {
    grammar.refusal_ =
        "It takes too long to compile. Lower its counts and lengths, or make it less ambiguous.";
  } catch (const std::exception& error) {
    grammar.refusal_ = error.what();
  }
  grammar.masks_.reset();
  return true;
}

void Compiler::advance(Entry& entry) {
  Grammar& grammar = *entry.grammar;
  const std::int64_t allowed = std::min(entry.work_left, kMaxWorkAtOnce);
  std::int64_t left = allowed;
  if (grammar.masks_) {
    grammar.masks_->add_next_mask(left);
  } else {
    if (!tokens_) tokens_ = std::make_shared<GrammarTokens>(tokenizer_, usable_ids_, end_ids_);
    grammar.tokens_ = tokens_;
    grammar.masks_.emplace(tokens_->index, translate(std::exchange(entry.constraint, {})), left);
  }
  entry.work_left -= allowed - left;
  if (grammar.masks_->memory_bytes() > most_bytes_ / 4 * 3) {
    fail("Its token masks need over {}. Simplify it.", format_bytes(most_bytes_ / 4 * 3));
  }
}

}  // namespace plait::grammar
