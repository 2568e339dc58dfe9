// This file jumps between stacks, which the checked longjmp takes for a mistake.
#undef _FORTIFY_SOURCE
#include "backend/cuda/stand_in/threads.h"

#include <ucontext.h>

#include <csetjmp>
#include <vector>

#include "backend/cuda/stand_in/stand_in.h"

namespace plait::stand_in {

Index thread_index;
Index block_index;

namespace {

constexpr unsigned kThreads = 128;
constexpr unsigned kLanes = 32;

struct Fiber {
  std::jmp_buf place;
  std::vector<char> stack;
  unsigned barriers = 0;
  unsigned exchanges = 0;
};

std::array<Fiber, kThreads + 1> fibers;  // The last is the caller's.
// There are two sets, since a lane makes its next offer before the later lanes have read the last.
std::array<std::array<Offer, kLanes>, 2> offers;
const std::function<void()>* current_kernel = nullptr;

// Unlike swapcontext(), this makes no system call.
void switch_to(unsigned thread) {
  if (_setjmp(fibers[thread_index.x].place) != 0) return;
  thread_index.x = thread;
  _longjmp(fibers[thread].place, 1);
}

void serve_blocks() {
  switch_to(kThreads);
  while (true) {
    (*current_kernel)();
    const Fiber& self = fibers[thread_index.x];
    expect(self.barriers == fibers[0].barriers, "a thread missed a barrier");
    expect(self.exchanges == fibers[thread_index.x / kLanes * kLanes].exchanges,
           "a lane missed a shuffle");
    switch_to(thread_index.x + 1);
  }
}

void start_fiber(unsigned thread) {
  std::vector<char>& stack = fibers[thread].stack;
  stack.resize(256 << 10);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {.ss_sp = stack.data(), .ss_size = stack.size()};
  makecontext(&start, serve_blocks, 0);
  thread_index.x = thread;
  if (_setjmp(fibers[kThreads].place) == 0) setcontext(&start);
}

}  // namespace

void run_block(const std::function<void()>& kernel) {
  for (unsigned thread = 0; thread < kThreads; ++thread) {
    if (fibers[thread].stack.empty()) start_fiber(thread);
    fibers[thread].barriers = fibers[thread].exchanges = 0;
  }
  current_kernel = &kernel;
  thread_index.x = kThreads;
  switch_to(0);
}

void meet_block() {
  const unsigned self = thread_index.x;
  ++fibers[self].barriers;
  expect(fibers[self].barriers == fibers[0].barriers, "a thread met a barrier alone");
  switch_to((self + 1) % kThreads);
}

const Offer* meet_warp(const Offer& mine) {
  const unsigned self = thread_index.x;
  const unsigned first = self / kLanes * kLanes;
  const unsigned count = ++fibers[self].exchanges;
  expect(count == fibers[first].exchanges, "a lane shuffled alone");
  offers[count % 2][self % kLanes] = mine;
  switch_to(first + (self + 1) % kLanes);
  return offers[count % 2].data();
}

}  // namespace plait::stand_in
