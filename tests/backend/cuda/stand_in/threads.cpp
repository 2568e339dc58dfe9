// This file jumps between stacks, which the checked longjmp takes for a mistake.
#undef _FORTIFY_SOURCE
#include "backend/cuda/stand_in/threads.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <csetjmp>
#include <cstring>
#include <vector>

#include "backend/cuda/stand_in/stand_in.h"

namespace plait::stand_in {

Index thread_index;
Index block_index;
Index block_size;
Index grid_size;
unsigned warp_size;
unsigned long long blocks_run;

namespace {

constexpr unsigned kCaller = 1024;  // No block has more threads.
constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kMaxSharedBytes = 256 << 10;

struct Copy {
  void* to;
  const void* from;
  size_t bytes;
  unsigned group;
};

struct Fiber {
  std::jmp_buf place;
  char* stack = nullptr;
  std::vector<Copy> copies;
  unsigned copy_groups = 0;
  unsigned barriers = 0;
  unsigned exchanges = 0;
};

std::array<Fiber, kCaller + 1> fibers;
// There are two sets, since a lane makes its next offer before the later lanes have read the last.
std::array<std::array<Offer, 128>, 2> offers;
const std::function<void()>* current_kernel = nullptr;
unsigned char* shared_start = nullptr;

// Returns the end of `bytes` of memory, beyond which nothing can be touched.
char* map_up_to_a_guard(size_t bytes) {
  constexpr size_t kGuardBytes = 64 << 10;
  void* start = mmap(nullptr, bytes + kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expect(start != MAP_FAILED && mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0,
         "main memory is full");
  return static_cast<char*>(start) + bytes;
}

// Unlike swapcontext(), this makes no system call.
void switch_to(unsigned thread) {
  if (_setjmp(fibers[thread_index.x].place) != 0) return;
  thread_index.x = thread;
  _longjmp(fibers[thread].place, 1);
}

void serve_blocks() {
  switch_to(kCaller);
  while (true) {
    (*current_kernel)();
    const Fiber& self = fibers[thread_index.x];
    expect(self.barriers == fibers[0].barriers, "a thread missed a barrier");
    expect(self.exchanges == fibers[thread_index.x / warp_size * warp_size].exchanges,
           "a lane missed a shuffle");
    switch_to(thread_index.x + 1 < block_size.x ? thread_index.x + 1 : kCaller);
  }
}

void start_fiber(unsigned thread) {
  fibers[thread].stack = map_up_to_a_guard(kStackBytes) - kStackBytes;
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = fibers[thread].stack, .ss_size = kStackBytes};
  makecontext(&start, serve_blocks, 0);
  thread_index.x = thread;
  if (_setjmp(fibers[kCaller].place) == 0) setcontext(&start);
}

}  // namespace

void run_block(const std::function<void()>& kernel, size_t shared_bytes) {
  static char* const shared_end = map_up_to_a_guard(kMaxSharedBytes);
  shared_start = reinterpret_cast<unsigned char*>(shared_end) - (shared_bytes + 127) / 128 * 128;
  std::memset(shared_start, 0xFF, shared_bytes);
  ++blocks_run;
  warp_size = machine().warp_size;
  for (unsigned thread = 0; thread < block_size.x; ++thread) {
    Fiber& fiber = fibers[thread];
    if (fiber.stack == nullptr) start_fiber(thread);
    fiber.barriers = fiber.exchanges = fiber.copy_groups = 0;
    fiber.copies.clear();
  }
  current_kernel = &kernel;
  thread_index.x = kCaller;
  switch_to(0);
}

void meet_block() {
  const unsigned self = thread_index.x;
  ++fibers[self].barriers;
  expect(fibers[self].barriers == fibers[0].barriers, "a thread met a barrier alone");
  switch_to((self + 1) % block_size.x);
}

const Offer* meet_warp(const Offer& mine) {
  const unsigned self = thread_index.x;
  const unsigned first = self / warp_size * warp_size;
  const unsigned count = ++fibers[self].exchanges;
  expect(count == fibers[first].exchanges, "a lane shuffled alone");
  offers[count % 2][self % warp_size] = mine;
  switch_to(first + (self + 1) % warp_size);
  return offers[count % 2].data();
}

unsigned char* dynamic_shared_memory() { return shared_start; }

void start_copy(void* to, const void* from, size_t bytes) {
  Fiber& self = fibers[thread_index.x];
  std::memset(to, 0xFF, bytes);
  self.copies.push_back({to, from, bytes, self.copy_groups});
}

void close_copy_group() { ++fibers[thread_index.x].copy_groups; }

void finish_copies(unsigned groups_left) {
  Fiber& self = fibers[thread_index.x];
  std::erase_if(self.copies, [&](const Copy& copy) {
    if (copy.group + groups_left >= self.copy_groups) return false;
    if (copy.from != nullptr) {
      std::memcpy(copy.to, copy.from, copy.bytes);
    } else {
      std::memset(copy.to, 0, copy.bytes);
    }
    return true;
  });
}

}  // namespace plait::stand_in
