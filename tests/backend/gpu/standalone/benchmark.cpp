#include "backend/gpu/standalone/benchmark.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "backend/gpu/standalone/cublas.h"
#include "backend/gpu/standalone/streams.h"
#include "base/error.h"
#include "base/units.h"

namespace plait::backend {
namespace {
using program::Weight;

struct Work {
  double step_bytes = 0;  // The size of the matrices that a step reads.
  double token_ops = 0;   // This counts the matmuls that every token of a prompt goes through.
};

Work work_of(const program::Program& program) {
  Work work;
  for (const program::Stage* stage : {&program.body, &program.output_stage}) {
    const auto add = [&](const program::Projection& projection) {
      const Weight& weight = program[projection.weight];
      work.step_bytes += static_cast<double>(weight.bytes());
      if (stage == &program.body) work.token_ops += 2.0 * weight.rows * weight.columns;
    };
    for (const program::Op& op : stage->ops) {
      const auto* matmul = std::get_if<program::MatMul>(&op);
      if (matmul == nullptr) continue;
      for (const program::MatMul::Part& part : matmul->parts) {
        add(part.main);
        if (part.factor) add(*part.factor);
      }
    }
  }
  return work;
}

void print_row(const std::string& name, const Workload& work, double seconds,
               const std::string& note) {
  std::printf("  %-36s%10.1f tokens/s%10.2f ms   %s\n", name.c_str(),
              work.streams * work.tokens / seconds, 1000 * seconds, note.c_str());
}

std::int64_t resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmRSS:") continue;
  std::int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * kKiB;
}

LlamaShape two_layers(const Backend& backend, const gpu::DeviceInfo& info) {
  LlamaShape shape = shape_for(backend, info);
  shape.layers = 2;  // The last one's MLP is in the output stage.
  return shape;
}

}  // namespace

void time_workloads(Backend& backend, const gpu::DeviceInfo& info,
                    const std::function<std::int64_t()>& free_bytes) {
  const LlamaShape shape = shape_for(backend, info);
  const std::vector<Workload> workloads = workloads_for(shape);
  const double bandwidth = backend.measure_roofline(kGiB).read_bytes_per_second;
  std::printf("  read bandwidth: %.1f GB/s\n", bandwidth / 1e9);

  const std::int64_t free_before = free_bytes();
  Streams streams(backend, info, shape, workloads);
  const Work model = work_of(streams.program());
  std::printf("  the shape of %s at q4, with %.3f GB to read in a step\n", shape.name,
              model.step_bytes / 1e9);
  streams.fill_cache();
  double prefill_ops = 0;
  for (const Workload& work : workloads) {
    if (!streams.holds(work)) {
      std::printf("  %-36sdoes not fit\n", work.name().c_str());
      continue;
    }
    const double seconds = streams.median_seconds(work);
    if (work.is_prefill()) {
      const double ops = work.tokens * model.token_ops / seconds;
      prefill_ops = std::max(prefill_ops, ops);
      print_row(work.name(), work, seconds, fmt::format("{:.3f} TOPS", ops / 1e12));
      continue;
    }
    const double bytes = model.step_bytes + static_cast<double>(streams.footprint().page_bytes) *
                                                work.streams * work.pages_each();
    const auto print_decode = [&](const std::string& name, double taken) {
      print_row(name, work, taken,
                fmt::format("{:.0f}% of the bandwidth", 100 * bytes / taken / bandwidth));
    };
    print_decode(work.name(), seconds);
    if (work.tokens == 1 && &work < &workloads[kMainWorkloads]) {
      print_decode("  with queued steps", streams.queued_seconds(work));
    }
  }

  const auto in_mebibytes = [](std::int64_t bytes) { return static_cast<double>(bytes) / kMiB; };
  std::printf("  device memory: %.0f MiB taken, for a footprint of %.0f\n",
              in_mebibytes(free_before - free_bytes()), in_mebibytes(streams.device_bytes()));
  std::printf("  main memory: %.0f MiB resident, with a footprint of %.0f\n",
              in_mebibytes(resident_bytes()), in_mebibytes(streams.footprint().staging_bytes));
  try {
    const double cublas =
        cublas_ops_per_second(info, workloads[0].tokens, shape.inner, shape.width);
    std::printf("  cuBLAS fp16: %.1f TOPS, of which prefill reaches %.0f%%\n", cublas / 1e12,
                100 * prefill_ops / cublas);
  } catch (const Error& error) {
    std::printf("  cuBLAS fp16: not measured, since %s\n", error.what());
  }
}

void compare_bits(Backend& backend, const gpu::DeviceInfo& info) {
  const LlamaShape shape = two_layers(backend, info);
  const bool is_toy = shape.shrink > 1;
  const int length = is_toy ? 140 : 1300;
  const int rounds = is_toy ? 2 : 20;
  Streams streams(backend, info, shape, {{1, 0, length}});
  const std::vector<float> whole = streams.last_logits({1, 0, length});
  for (int round = 0; round < rounds; ++round) {
    for (const int rows : {1, 2, 4, 8, 16, 32, 33, 64, 65, std::min(512, length - 1)}) {
      const std::vector<float> part = streams.last_logits({1, length - rows, rows});
      if (std::memcmp(part.data(), whole.data(), whole.size() * sizeof(float)) != 0) {
        fail("In round {}, a row has other bits among {} rows than among {}.", round, rows, length);
      }
    }
  }
  std::printf("  the bits are equal at every size, %d times over, in layers of %s\n", rounds,
              shape.name);
}

void run_two_layers(Backend& backend, const gpu::DeviceInfo& info) {
  const LlamaShape shape = two_layers(backend, info);
  std::vector<Workload> workloads = workloads_for(shape);
  workloads.resize(kMainWorkloads);
  Streams streams(backend, info, shape, workloads);
  for (const Workload& work : workloads) {
    if (streams.holds(work)) streams.step(work);
  }
}

}  // namespace plait::backend
