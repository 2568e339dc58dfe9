#include "backend/cpu/cpu_backend.h"

#include <fmt/ranges.h>

#include "backend/cpu/attention_runner.h"
#include "backend/cpu/experts_runner.h"
#include "backend/cpu/head_matmul_runner.h"
#include "backend/cpu/kernels.h"
#include "backend/cpu/matmul_runner.h"
#include "backend/cpu/recurrence_runner.h"
#include "backend/cpu/roofline.h"
#include "backend/host/host_executor.h"
#include "backend/self_check.h"
#include "base/error.h"
#include "base/log.h"

namespace plait::backend {
namespace {
using cpu::AttentionRunner;
using cpu::ExpertsRunner;
using cpu::HeadMatMulRunner;
using cpu::Kernels;
using cpu::MatMulRunner;
using program::Program;

constexpr std::array<InstructionSet, 10> kInstructionSets = {{
    {"avx512", "AVX-512 VNNI", cpu::avx512_kernels},
    {"avx_vnni", "AVX-VNNI", cpu::avx_vnni_kernels},
    {"avx2", "AVX2", cpu::avx2_kernels},
    {"neon_i8mm", "NEON with i8mm", cpu::neon_i8mm_kernels},
    {"neon_dot", "NEON with dot product", cpu::neon_dot_kernels},
    {"neon", "NEON", cpu::neon_kernels},
    {"wasm_relaxed_fma", "relaxed SIMD with FMA", cpu::wasm_relaxed_fma_kernels},
    {"wasm_relaxed", "relaxed SIMD", cpu::wasm_relaxed_kernels},
    {"wasm_simd128", "SIMD128", cpu::wasm_simd128_kernels},
    {"portable", "portable kernels", cpu::portable_kernels},
}};

class CpuExecutor final : public HostExecutor {
 public:
  CpuExecutor(const Program& program, std::shared_ptr<const Weights> weights,
              const Capacity& capacity, const Kernels& kernels, ThreadPool& pool)
      : HostExecutor(program, std::move(weights), capacity,
                     AttentionRunner::page_bytes(program.cache, capacity.cache_type)),
        kernels_(kernels),
        pool_(pool),
        matmul_(*this, capacity, kernels, pool),
        head_matmul_(*this, kernels, pool),
        experts_(*this, capacity, kernels, matmul_.read_pattern(), pool),
        attention_(*this, capacity, kernels, pool) {}

 private:
  void for_each_row(const std::function<void(int)>& work) const override {
    constexpr int kRowsPerItem = 8;
    pool_.for_each(ceil_div(rows(), kRowsPerItem), [&](int item, int /*thread*/) {
      const int end = std::min(rows(), (item + 1) * kRowsPerItem);
      for (int row = item * kRowsPerItem; row < end; ++row) work(row);
    });
  }

  void normalize(const program::Norm& op, std::span<const float> in, float* out) const {
    kernels_.normalize(op, in, weights().vector(op.gain), weights().vector(op.bias), out);
  }

  // The kernel works on whole blocks, so any other head is copied out and back.
  void normalize_heads(const program::Norm& op, int row, size_t size) const {
    const std::span<const float> in = value(op.in)[row];
    const Rows out = value(op.out);
    const size_t padded_size = round_up(static_cast<int>(size), program::kBlockColumns);
    std::vector<float> head(padded_size == size ? 0 : 2 * padded_size);
    for (size_t first = 0; first < in.size(); first += size) {
      if (head.empty()) {
        normalize(op, in.subspan(first, size), &out[row][first]);
        continue;
      }
      std::copy_n(&in[first], size, head.begin());
      normalize(op, {head.data(), size}, &head[padded_size]);
      std::copy_n(&head[padded_size], size, &out[row][first]);
    }
    clear_padding(out, row);
  }

  void run(const program::Norm& op) override {
    const int size = program()[op.gain].columns;
    if (size < program()[op.in].width) {
      for_each_row([&](int row) { normalize_heads(op, row, size); });
    } else {
      for_each_row([&](int row) { normalize(op, value(op.in)[row], value(op.out)[row].data()); });
    }
  }

  void run(const program::Activate& op) override {
    for_each_row([&](int row) {
      kernels_.activate(op.activation, padded(value(op.in), row), value(op.out)[row].data());
      clear_padding(value(op.out), row);
    });
  }

  void run(const program::Combine& op) override {
    for_each_row([&](int row) {
      kernels_.combine(op.kind, padded(value(op.left), row), value(op.right)[row].data(),
                       value(op.out)[row].data());
    });
  }

  void run(const program::Scale& op) override {
    for_each_row([&](int row) {
      kernels_.scale(op, padded(value(op.in), row), value(op.out)[row].data());
      clear_padding(value(op.out), row);
    });
  }

  void run(const program::MatMul& op) override { matmul_.run(op); }
  void expand_row(program::WeightId b, std::span<float> shrunk, std::span<float> out) override {
    matmul_.low_rank().expand_row(b, shrunk, out);
  }
  void run(const program::HeadMatMul& op) override { head_matmul_.run(op); }
  void run(const program::Experts& op) override { experts_.run(op); }
  void run(const program::Attention& op) override { attention_.run(op); }
  void run(const program::Convolve& op) override { cpu::convolve(*this, op, kernels_, pool_); }
  void run(const program::LinearAttention& op) override {
    cpu::attend_linearly(*this, op, kernels_, pool_);
  }

  const Kernels& kernels_;
  ThreadPool& pool_;
  MatMulRunner matmul_;
  HeadMatMulRunner head_matmul_;
  ExpertsRunner experts_;
  AttentionRunner attention_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const InstructionSet& set, ThreadPool& pool) : set_(set), pool_(pool) {}

  std::string description() const override {
    const int threads = pool_.threads();
    return fmt::format("CPU, {}, {} thread{}", set_.title, threads, threads == 1 ? "" : "s");
  }

  Roofline measure_roofline(std::int64_t spare_bytes) override {
    return cpu::measure_roofline(*set_.kernels(), pool_, spare_bytes);
  }

  Footprint footprint(const Program& program, const Capacity& capacity) const override {
    return {HostWeights::bytes(program),
            HostExecutor::buffer_bytes(program, capacity) +
                MatMulRunner::scratch_bytes(program, capacity) +
                cpu::LowRankRunner::scratch_bytes(program, capacity) +
                HeadMatMulRunner::scratch_bytes(program, pool_.threads()) +
                ExpertsRunner::scratch_bytes(program, capacity) +
                AttentionRunner::scratch_bytes(program, capacity, pool_.threads()),
            AttentionRunner::page_bytes(program.cache, capacity.cache_type),
            HostExecutor::state_bytes(program)};
  }

  std::shared_ptr<const Weights> load(const Program& program, const program::WeightSource& source,
                                      const LoadOptions& options) override {
    return std::make_shared<HostWeights>(program, source, pool_, options);
  }

  std::unique_ptr<Executor> bind(const Program& program, std::shared_ptr<const Weights> weights,
                                 const Capacity& capacity) override {
    return std::make_unique<CpuExecutor>(program, std::move(weights), capacity, *set_.kernels(),
                                         pool_);
  }

 private:
  InstructionSet set_;
  ThreadPool& pool_;
};

}  // namespace

std::vector<std::string_view> cpu_instruction_sets() {
  std::vector<std::string_view> names;
  for (const InstructionSet& set : kInstructionSets) {
    if (set.kernels() != nullptr) names.push_back(set.name);
  }
  return names;
}

const InstructionSet& first_sound(std::span<const InstructionSet> sets) {
  ThreadPool alone(1);
  for (const InstructionSet& set : sets) {
    if (set.kernels() == nullptr) continue;
    if (gives_reference_bits(*make_cpu_backend(alone, set))) return set;
    log::warning(
        "The {} kernels failed their self-check on this CPU, so slower ones are tried. Please "
        "report this, with your CPU and compiler.",
        set.name);
  }
  fail(
      "No kernels pass their self-check on this CPU. Rebuild without flags such as -ffast-math, or "
      "set PLAIT_CPU_KERNELS=portable to run unchecked.");
}

const InstructionSet& choose_instruction_set(std::string_view name) {
  if (name.empty()) {
    static const InstructionSet& best = first_sound(kInstructionSets);
    return best;
  }
  for (const InstructionSet& set : kInstructionSets) {
    if (set.name == name && set.kernels() != nullptr) return set;
  }
  fail<UsageError>("This CPU has no \"{}\" kernels. It can run: {}.", name,
                   fmt::join(cpu_instruction_sets(), ", "));
}

std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, std::string_view instruction_set) {
  return make_cpu_backend(pool, choose_instruction_set(instruction_set));
}

std::unique_ptr<Backend> make_cpu_backend(ThreadPool& pool, const InstructionSet& set) {
  return std::make_unique<CpuBackend>(set, pool);
}

}  // namespace plait::backend
