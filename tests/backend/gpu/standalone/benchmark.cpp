#include "backend/gpu/standalone/benchmark.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <numeric>

#include "backend/gpu/standalone/cublas.h"
#include "backend/rig.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/units.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/format_choice.h"

namespace plait::backend {
namespace {
using program::Weight;

struct Shape {
  const char* name;
  int layers, width, inner, heads, kv_heads, vocabulary;
  int prompt_tokens, depth;
};

constexpr std::array<Shape, 3> kShapes = {{
    {"Llama 3 8B", 32, 4096, 14336, 32, 8, 128256, 512, 4096},
    {"Llama 3.2 1B", 16, 2048, 8192, 32, 8, 128256, 512, 4096},
    {"a toy", 2, 256, 768, 4, 2, 4096, 64, 256},
}};
constexpr int kMaxRows = 16;

program::Program llama(const Shape& shape) {
  const int head_size = shape.width / shape.heads;
  program::Rope rope;
  for (int pair = 0; pair < head_size / 2; ++pair) {
    rope.frequencies.push_back(std::pow(5e5F, -2.0F * static_cast<float>(pair) / head_size));
  }
  program::Builder model;
  program::ValueId x = model.embed_tokens({"embedding"}, shape.vocabulary, shape.width);
  for (int layer = 0; layer < shape.layers; ++layer) {
    const auto tensor = [&](const char* name) {
      return program::Tensor{name + std::to_string(layer)};
    };
    program::ValueId in = model.rms_norm(x, tensor("attention_norm"), 1e-5F);
    const auto query = model.linear(in, shape.width, tensor("query"));
    const auto key = model.linear(in, shape.kv_heads * head_size, tensor("key"));
    const auto value = model.linear(in, shape.kv_heads * head_size, tensor("value"));
    const float scale = 1 / std::sqrt(static_cast<float>(head_size));
    const auto seen =
        model.attention(query, key, value, {shape.heads, shape.kv_heads, head_size, scale}, rope);
    x = model.add(x, model.linear(seen, shape.width, tensor("output")));

    in = model.rms_norm(x, tensor("norm"), 1e-5F);
    const auto gate =
        model.activate(model.linear(in, shape.inner, tensor("gate")), program::Activation::silu);
    const auto inner = model.multiply(gate, model.linear(in, shape.inner, tensor("up")));
    x = model.add(x, model.linear(inner, shape.width, tensor("down")));
  }
  model.output(program::kLogits,
               model.unembed(model.rms_norm(x, {"last_norm"}, 1e-5F), shape.vocabulary, {"head"}));
  program::Program recorded = std::move(model).finish();
  program::choose_formats(recorded, program::Quantization::q4);
  return program::compile(std::move(recorded));
}

// Generating gigabytes would take minutes, so a weight's panels are all alike.
class RepeatedWeights : public program::WeightSource {
 public:
  void read(const Weight& weight, int /*first_panel*/, std::span<std::byte> out) const override {
    const std::vector<std::byte>& panel = panel_of(weight);
    for (; !out.empty(); out = out.subspan(panel.size())) std::ranges::copy(panel, out.begin());
  }

 private:
  const std::vector<std::byte>& panel_of(const Weight& weight) const {
    const std::lock_guard lock(mutex_);
    std::vector<std::byte>& panel = panels_[weight.tensor.name];
    if (panel.empty()) {
      panel.resize(weight.panel_bytes());
      RandomWeights().read(weight, 0, panel);
    }
    return panel;
  }

  mutable std::mutex mutex_;
  mutable std::map<std::string, std::vector<std::byte>> panels_;
};

Capacity capacity_for(const Shape& shape) {
  const int context = shape.depth + kPageTokens;
  return {.step_tokens = shape.prompt_tokens,
          .picked_rows = kMaxRows,
          .pages = context / kPageTokens,
          .context_tokens = context,
          .segments = 1};
}

const Shape& largest_that_fits(const Backend& backend, const gpu::DeviceInfo& info) {
  if (info.kind == gpu::DeviceKind::software) return kShapes.back();
  std::int64_t room = info.free_bytes;
  if (const auto host = free_memory(); host && info.shares_host_memory) {
    room = std::min(room, host->bytes);
  }
  for (const Shape& shape : kShapes) {
    const Capacity capacity = capacity_for(shape);
    const Footprint need = backend.footprint(llama(shape), capacity);
    const auto bytes = need.weights_bytes + need.buffers_bytes + capacity.pages * need.page_bytes;
    if (bytes < room / 10 * 9) return shape;
  }
  return kShapes.back();
}

// One sequence, whose tokens may be computed again and again.
class Stepper {
 public:
  Stepper(Backend& backend, const program::Program& program, const Shape& shape)
      : vocabulary_(shape.vocabulary), tables_(1, std::vector<PageId>(capacity_for(shape).pages)) {
    executor_ =
        backend.bind(program, backend.load(program, RepeatedWeights(), {}), capacity_for(shape));
    std::iota(tables_[0].begin(), tables_[0].end(), 0);
  }

  // Runs a step as the engine does, until the best token after each of the last `rows` is known.
  double step_seconds(int position, int tokens, int rows) {
    Batch batch{.tokens = std::vector<TokenId>(tokens), .segments = {{position, tokens, tables_}}};
    std::iota(batch.tokens.begin(), batch.tokens.end(), 0);
    std::vector<int> picked(rows);
    std::iota(picked.begin(), picked.end(), tokens - rows);
    std::vector<TopKRequest> greedy;
    for (int row = 0; row < rows; ++row) greedy.push_back({row, vocabulary_, 1, 1});

    const auto start = std::chrono::steady_clock::now();
    executor_->submit(batch);
    executor_->wait();
    executor_->pick(picked);
    const std::span<const TopK> best = executor_->top_k(program::kLogits, greedy);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (best.empty() || !std::isfinite(best[0].log_sum_exp)) fail("The logits are not finite.");
    return taken.count();
  }

  // The timing follows a first run, which captures the step's graph.
  double median_seconds(int position, int tokens, int rows) {
    step_seconds(position, tokens, rows);
    std::vector<double> times;
    for (double spent = 0; times.size() < 3 || spent < 0.5; spent += times.back()) {
      times.push_back(step_seconds(position, tokens, rows));
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

 private:
  int vocabulary_;
  std::vector<std::vector<PageId>> tables_;
  std::unique_ptr<Executor> executor_;
};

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

void print_row(const std::string& work, int tokens, double seconds, const std::string& note) {
  std::printf("  %-26s%10.1f tokens/s%10.2f ms   %s\n", work.c_str(), tokens / seconds,
              1000 * seconds, note.c_str());
}

std::string percent_of(double rate, double peak, const char* name) {
  return peak > 0 ? fmt::format(", {:.0f}% of {}", 100 * rate / peak, name) : "";
}

}  // namespace

void run_benchmark(Backend& backend, const gpu::DeviceInfo& info) {
  const Shape& shape = largest_that_fits(backend, info);
  const int prompt = shape.prompt_tokens;
  const double bandwidth = backend.measure_roofline(kGiB).read_bytes_per_second;
  std::printf("  read bandwidth: %.1f GB/s\n", bandwidth / 1e9);
  double cublas = 0;
  try {
    cublas = cublas_ops_per_second(info, prompt, shape.inner, shape.width);
    std::printf("  cuBLAS fp16: %.1f TOPS\n", cublas / 1e12);
  } catch (const Error& error) {
    std::printf("  cuBLAS fp16: not measured, since %s\n", error.what());
  }

  const program::Program program = llama(shape);
  const Work work = work_of(program);
  const auto page_bytes = backend.footprint(program, capacity_for(shape)).page_bytes;
  std::printf("  the shape of %s at q4, with %.3f GB to read in a step\n", shape.name,
              work.step_bytes / 1e9);
  Stepper stepper(backend, program, shape);

  const double prefill = stepper.median_seconds(0, prompt, 1);
  const double ops = prompt * work.token_ops / prefill;
  print_row(fmt::format("prefill of {}", prompt), prompt, prefill,
            fmt::format("{:.3f} TOPS{}", ops / 1e12, percent_of(ops, cublas, "cuBLAS")));
  const auto decode = [&](int depth, int tokens) {
    const double seconds = stepper.median_seconds(depth, tokens, tokens);
    const int pages = depth / kPageTokens;
    const double rate = (work.step_bytes + static_cast<double>(page_bytes * pages)) / seconds;
    print_row(
        fmt::format("decode of {} at depth {}", tokens, depth), tokens, seconds,
        fmt::format("{:.1f} GB/s{}", rate / 1e9, percent_of(rate, bandwidth, "the bandwidth")));
  };
  for (int tokens = 1; tokens <= kMaxRows; tokens *= 2) decode(prompt, tokens);
  // A slow device is spared the minutes that it would take to get there.
  if (prefill * shape.depth / prompt < 30) {
    for (int at = prompt; at < shape.depth; at += prompt) stepper.step_seconds(at, prompt, 1);
    decode(shape.depth, 1);
  }
}

}  // namespace plait::backend
