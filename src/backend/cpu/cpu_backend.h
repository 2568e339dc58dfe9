// The threaded, vectorized back end.
#pragma once
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/thread_pool.h"

namespace plait::backend {

namespace cpu {
struct Kernels;
}

struct InstructionSet {
  std::string_view name;             // docs/cpu.md lists these names.
  std::string_view title;            // The name that logs show.
  const cpu::Kernels* (*kernels)();  // It returns null if this CPU cannot run them.
};

// Returns the names of the sets that this CPU can run, best first. All give the reference back
// end's bits.
std::vector<std::string_view> cpu_instruction_sets();

// Returns the first set that this CPU can run and that passes the self-check. Warns of each that
// fails it.
const InstructionSet& first_sound(std::span<const InstructionSet> sets);

// Returns the named set, unchecked, or else first_sound(), which a process runs only once.
const InstructionSet& choose_instruction_set(std::string_view name = {});

// `pool` must outlive the back end.
std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, std::string_view instruction_set = {});
std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, const InstructionSet& set);

}  // namespace plait::backend
