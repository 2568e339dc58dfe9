// Lets large request bodies take turns. A photograph is kept until its request is answered, so only
// so many are let in at once. The others stay unread in their sockets, in the order of their
// arrival, where a server without this would refuse them.
#pragma once
#include <cstddef>
#include <functional>
#include <list>

#include "base/memory_ledger.h"

namespace plait::server::http {

// Only the serving thread uses it.
class BodyTurns {
 public:
  explicit BodyTurns(const MemoryLedger& ledger) : ledger_(ledger) {}

  // Gives true if the body may be read now. Otherwise `resume` is called when it may, and must not
  // call back. Either way, end() must follow.
  bool take(const void* owner, size_t bytes, std::function<void()> resume);
  void end(const void* owner);  // Does nothing if the owner has no turn, and waits for none.
  bool has_turn(const void* owner) const;

 private:
  struct Body {
    const void* owner;
    size_t bytes;
    std::function<void()> resume;
  };

  bool fits(size_t bytes) const;

  const MemoryLedger& ledger_;
  std::list<Body> admitted_;
  std::list<Body> waiting_;
};

}  // namespace plait::server::http
