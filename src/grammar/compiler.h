// Compiles constraints for one vocabulary, and keeps the latest grammars in an LRU cache.
#pragma once
#include <atomic>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/thread.h"
#include "grammar/network.h"
#include "grammar/vocabulary.h"
#include "plait/request.h"
#include "text/tokenizer.h"

namespace plait::grammar {

class Grammar {
 public:
  Grammar(std::uint64_t serial, std::shared_ptr<const Vocabulary> vocabulary)
      : serial_(serial), vocabulary_(std::move(vocabulary)) {}

  // It is false while the grammar waits for memory.
  bool is_ready() const { return is_ready_; }

  std::uint64_t serial() const { return serial_; }  // No other grammar of its compiler has it.
  const Vocabulary& vocabulary() const { return *vocabulary_; }
  const Network& network() const { return network_; }  // The grammar must be ready.

 private:
  friend class Compiler;

  std::uint64_t serial_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  std::atomic<bool> is_ready_ = false;
  Network network_;
};

// A constraint is compiled on the caller's thread, with no lock held, so a slow one holds up no
// other. If the grammars in use leave no room for the result, only its source is kept, and a thread
// compiles it again once there is room.
class Compiler {
 public:
  // `on_ready` is called on that thread, with no lock held. If it is empty, no thread starts, and
  // the owner must call compile_waiting().
  Compiler(text::Tokenizer tokenizer, int usable_ids, std::vector<TokenId> end_ids,
           std::function<void()> on_ready);
  ~Compiler();

  // What the memory plan sets aside for grammars and masks, with that many running samples.
  static std::int64_t memory_bytes(int vocabulary, int samples);

  // Any thread may call it. A large constraint can take some tenths of a second, unless it was seen
  // lately. Throws RequestError.
  std::shared_ptr<const Grammar> compile(const Constraint& constraint);
  void compile_waiting();  // Compiles the grammars for which there is now room.

 private:
  struct Entry {
    std::string identity;
    std::shared_ptr<Grammar> grammar;
    std::int64_t bytes = 0;  // They count once the grammar is ready.
    std::optional<Constraint> waiting;

    bool is_held() const { return grammar.use_count() > 1; }
  };

  std::shared_ptr<const Vocabulary> vocabulary();
  std::shared_ptr<const Grammar> find(const std::string& identity);
  bool make_room(std::int64_t bytes);
  Entry* next_to_compile();
  bool compile_next(std::unique_lock<std::mutex>& lock);
  void run();

  const text::Tokenizer tokenizer_;
  const int usable_ids_;
  const std::vector<TokenId> end_ids_;
  const std::function<void()> on_ready_;
  std::once_flag vocabulary_made_;  // It is made at the first need.
  std::shared_ptr<const Vocabulary> vocabulary_;

  std::mutex mutex_;
  std::condition_variable woken_;
  std::list<Entry> entries_;  // The most recently used is first.
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_identity_;
  std::vector<std::list<Entry>::iterator> waiting_;  // The oldest is first.
  std::int64_t bytes_ = 0;
  std::uint64_t serial_ = 0;
  bool stopping_ = false;
  Thread thread_;
};

}  // namespace plait::grammar
