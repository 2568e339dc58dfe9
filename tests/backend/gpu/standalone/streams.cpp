#include "backend/gpu/standalone/streams.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <mutex>
#include <numeric>

#include "backend/rig.h"
#include "base/error.h"
#include "base/machine.h"
#include "program/builder.h"
#include "program/compile.h"
#include "program/format_choice.h"

namespace plait::backend {
namespace {
using program::Weight;

constexpr std::array<LlamaShape, 3> kShapes = {{
    {"Llama 3 8B", 32, 4096, 14336, 32, 8, 128256, 1},
    {"Llama 3.2 1B", 16, 2048, 8192, 32, 8, 128256, 1},
    {"a toy", 2, 256, 768, 4, 2, 4096, 32},
}};
constexpr int kMaxPicked = 64;

program::Program llama(const LlamaShape& shape) {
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

Capacity capacity_for(const std::vector<Workload>& workloads) {
  Capacity capacity{.step_tokens = 1, .picked_rows = kMaxPicked, .pages = 1};
  for (const Workload& work : workloads) {
    capacity.step_tokens = std::max(capacity.step_tokens, work.streams * work.tokens);
    capacity.pages = std::max(capacity.pages, work.streams * work.pages_each());
    capacity.context_tokens = std::max(capacity.context_tokens, work.depth + work.tokens);
    capacity.segments = std::max(capacity.segments, work.streams);
  }
  return capacity;
}

std::int64_t pages_that_fit(const Footprint& need, const gpu::DeviceInfo& info) {
  std::int64_t room = info.free_bytes;
  if (const auto host = free_memory(); host && info.shares_host_memory) {
    room = std::min(room, host->bytes);
  }
  room = room / 20 * 17 - need.weights_bytes - need.buffers_bytes;
  return std::min<std::int64_t>(room / need.page_bytes, need.max_pages);
}

}  // namespace

LlamaShape shape_for(const Backend& backend, const gpu::DeviceInfo& info) {
  for (const LlamaShape& shape : kShapes) {
    if (info.kind == gpu::DeviceKind::software) break;
    const std::vector<Workload> workloads = workloads_for(shape);
    const Footprint need = backend.footprint(llama(shape), capacity_for(workloads));
    if (pages_that_fit(need, info) >= workloads[0].pages_each()) return shape;
  }
  return kShapes.back();
}

std::string Workload::name() const {
  if (is_prefill()) return fmt::format("prefill of {} at depth {}", tokens, depth);
  return fmt::format("{} stream{} at depth {}{}", streams, streams == 1 ? "" : "s", depth,
                     tokens > 1 ? fmt::format(", {} drafts", tokens - 1) : "");
}

std::vector<Workload> workloads_for(const LlamaShape& shape) {
  std::vector<Workload> all = {{1, 0, 2048}, {1, 512},   {32, 1024},    {1, 32768},
                               {2, 1024},    {4, 1024},  {8, 1024},     {16, 1024},
                               {64, 1024},   {5, 32768}, {1, 33792, 4}, {1, 8192, 2048}};
  for (Workload& work : all) {
    work.depth /= shape.shrink;
    if (work.is_prefill()) work.tokens /= shape.shrink;
  }
  return all;
}

double median_seconds_of(const std::function<void()>& run, double min_seconds) {
  std::vector<double> times;
  for (double spent = 0; times.size() < 3 || spent < min_seconds; spent += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    run();
    times.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

Streams::Streams(Backend& backend, const gpu::DeviceInfo& info, const LlamaShape& shape,
                 const std::vector<Workload>& workloads)
    : vocabulary_(shape.vocabulary),
      program_(llama(shape)),
      capacity_(capacity_for(workloads)),
      footprint_(backend.footprint(program_, capacity_)) {
  capacity_.pages = static_cast<int>(
      std::clamp<std::int64_t>(pages_that_fit(footprint_, info), 1, capacity_.pages));
  executor_ = backend.bind(program_, backend.load(program_, RepeatedWeights(), {}), capacity_);
  executor_->warm_up();
}

std::int64_t Streams::device_bytes() const {
  return footprint_.weights_bytes + footprint_.buffers_bytes +
         capacity_.pages * footprint_.page_bytes;
}

void Streams::prepare(const Workload& work) {
  batch_.clear();
  tables_.assign(work.streams, {std::vector<PageId>(work.pages_each())});
  for (int stream = 0; stream < work.streams; ++stream) {
    std::iota(tables_[stream][0].begin(), tables_[stream][0].end(), stream * work.pages_each());
    batch_.segments.push_back({work.depth, work.tokens, tables_[stream]});
    for (int at = 0; at < work.tokens; ++at)
      batch_.tokens.push_back((work.depth + at) % vocabulary_);
  }
  const auto rows = static_cast<int>(batch_.tokens.size());
  picked_.resize(work.is_prefill() ? 1 : rows);
  std::iota(picked_.begin(), picked_.end(), rows - static_cast<int>(picked_.size()));
  requests_.clear();
  for (int row = 0; row < std::ssize(picked_); ++row) requests_.push_back({row, vocabulary_, 2, 1});
}

void Streams::fill_cache() {
  const int filled = std::min(capacity_.step_tokens / kPageTokens, capacity_.pages);
  step({1, 0, filled * kPageTokens});
  Batch copying;
  for (PageId page = filled; page < capacity_.pages; ++page) {
    copying.copies.push_back({page % filled, page});
  }
  executor_->submit(copying);
  executor_->wait();
}

void Streams::step(const Workload& work) {
  prepare(work);
  executor_->submit(batch_);
  executor_->pick(picked_);
  const std::span<const TopK> best = executor_->top_k(program::kLogits, requests_);
  if (best.empty() || !std::isfinite(best[0].log_sum_exp)) fail("The logits are not finite.");
}

double Streams::median_seconds(const Workload& work) {
  step(work);
  return median_seconds_of([&] { step(work); });
}

double Streams::queued_seconds(const Workload& work) {
  prepare(work);
  executor_->submit(batch_);
  for (int row = 0; row < work.streams; ++row) batch_.tokens[row] = drawn_token(row);
  const double seconds = median_seconds_of([&] {
    executor_->pick(picked_);
    executor_->top_k_and_submit(program::kLogits, requests_, batch_);
  });
  executor_->wait();
  return seconds;
}

std::vector<float> Streams::last_logits(const Workload& work) {
  prepare(work);
  picked_.resize(std::min<size_t>(batch_.tokens.size(), kMaxPicked));
  std::iota(picked_.begin(), picked_.end(),
            static_cast<int>(batch_.tokens.size() - picked_.size()));
  executor_->submit(batch_);
  executor_->pick(picked_);
  const std::span<const float> row =
      executor_->read(program::kLogits)[static_cast<int>(picked_.size()) - 1];
  return {row.begin(), row.end()};
}

}  // namespace plait::backend
