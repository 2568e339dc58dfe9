#include "calibration/calibrator.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/heap.h"
#include "base/progress.h"
#include "calibration/rounding.h"

namespace plait::calibration {
namespace {

using program::ValueId;
using program::Weight;

// Short windows hold more kinds of text for the same count of tokens.
constexpr int kWindowTokens = 256;

backend::Capacity capacity_for(const Layer& layer, int length) {
  const auto groups = static_cast<int>(layer.program.cache.groups.size());
  return {.step_tokens = length,
          .picked_rows = 1,
          .pages = std::max(groups, 1) * length / kPageTokens,
          .cache_type = backend::CacheType::f32,
          .segments = 1};
}

std::vector<std::vector<PageId>> page_tables_for(const Layer& layer, int length) {
  std::vector<std::vector<PageId>> tables(layer.program.cache.groups.size());
  PageId next = 0;
  for (std::vector<PageId>& table : tables) {
    table.resize(length / kPageTokens);
    for (PageId& page : table) page = next++;
  }
  return tables;
}

// An attention sink draws much of every later token's attention, so an error in its value costs as
// much as one in all the others. Sinks are the first token, and any whose residual is massive.
std::vector<float> emphasize_sinks(std::span<const float> received, int tokens) {
  constexpr float kMassive = 8;
  constexpr float kEmphasis = 12;
  const size_t width = received.size() / tokens;
  std::vector<float> sizes(tokens);
  for (int token = 0; token < tokens; ++token) {
    for (const float value : received.subspan(token * width, width))
      sizes[token] = std::max(sizes[token], std::abs(value));
  }
  const float limit = kMassive * median_of(sizes);
  for (float& size : sizes) size = size > limit ? kEmphasis : 1;
  sizes[0] = kEmphasis;
  return sizes;
}

bool is_received_after(std::span<const Layer> layers, size_t layer, ValueId value) {
  return std::ranges::any_of(layers.subspan(layer + 1), [&](const Layer& later) {
    return std::ranges::count(later.received, value) > 0;
  });
}

}  // namespace

std::string_view default_text() {
  return
#include "text.inc"
      ;
}

int window_length(int max_context) {
  return std::clamp(max_context / kPageTokens * kPageTokens, kPageTokens, kWindowTokens);
}

Windows cut_into_windows(std::span<const TokenId> text, std::span<const TokenId> opening,
                         int max_context, const Effort& effort) {
  Windows windows{window_length(max_context)};
  const std::int64_t taken = windows.length - std::ssize(opening);
  const std::int64_t count =
      std::min<std::int64_t>(std::ssize(text) / taken, effort.tokens / windows.length);
  PLAIT_CHECK(count > 0);
  for (std::int64_t at = 0; at < count; ++at) {
    const auto part = text.subspan(std::ssize(text) * at / count, taken);
    windows.tokens.insert(windows.tokens.end(), opening.begin(), opening.end());
    windows.tokens.insert(windows.tokens.end(), part.begin(), part.end());
  }
  return windows;
}

Calibrator::Calibrator(const program::Program& whole, const program::WeightSource& source,
                       Windows windows, const Effort& effort, ThreadPool& pool,
                       const backend::InstructionSet& kernels)
    : source_(source),
      windows_(std::move(windows)),
      effort_(effort),
      workers_{*kernels.kernels(), pool},
      backend_(make_cpu_backend(pool, kernels)),
      layers_(cut_into_layers(whole)) {
  std::set<program::WeightId> placed;
  for (int layer = 0; layer < std::ssize(layers_); ++layer) {
    for (int input = 0; input < std::ssize(layers_[layer].inputs); ++input) {
      for (const program::WeightId id : layers_[layer].inputs[input].weights) {
        ordered_.push_back(whole[id]);
        places_.push_back({layer, input});
        placed.insert(id);
      }
    }
  }
  for (size_t id = 0; id < whole.weights.size(); ++id) {
    if (placed.contains(static_cast<program::WeightId>(id))) continue;
    ordered_.push_back(whole.weights[id]);
    places_.emplace_back();
  }
}

std::int64_t Calibrator::peak_bytes(const program::Program& whole, int tokens, int max_context,
                                    const Effort& effort, int threads) {
  ThreadPool pool(1);
  constexpr std::int64_t kFloat = sizeof(float);
  const int length = window_length(max_context);
  const auto backend = backend::make_cpu_backend(pool);
  const std::vector<Layer> layers = cut_into_layers(whole);
  std::set<ValueId> held;
  std::int64_t peak = 0;
  for (size_t at = 0; at < layers.size(); ++at) {
    const Layer& layer = layers[at];
    const backend::Capacity capacity = capacity_for(layer, length);
    const backend::Footprint run = backend->footprint(layer.program, capacity);
    std::int64_t bytes =
        run.weights_bytes + run.buffers_bytes + capacity.pages * run.page_bytes + run.state_bytes;
    held.insert(layer.passed_on.begin(), layer.passed_on.end());
    for (const ValueId value : held) bytes += kFloat * (tokens + length) * whole[value].width;
    std::erase_if(held, [&](ValueId value) { return !is_received_after(layers, at, value); });
    std::int64_t scratch = 0;
    for (const Layer::Input& input : layer.inputs) {
      const int columns = whole[input.value].stride();
      bytes += Hessian::bytes(columns, effort.span);
      // Each thread holds a panel as it is read, the same at f32, and its errors.
      scratch = std::max(scratch, Hessian::scratch_bytes(columns, effort.span, length) +
                                      3 * kFloat * threads * program::kPanelRows * columns);
    }
    peak = std::max(peak, bytes + scratch);
  }
  return peak;
}

void Calibrator::run_next_layer() {
  const Layer& layer = layers_[layers_run_];
  const program::Program& program = layer.program;
  const int length = windows_.length;
  hessians_.clear();
  release_free_memory();
  for (const Layer::Input& input : layer.inputs) {
    hessians_.emplace_back(program[input.value].width, effort_.span);
  }
  if (!program.outputs.empty()) {
    const auto executor =
        backend_->bind(program, backend_->load(program, source_, {}), capacity_for(layer, length));
    for (const ValueId value : layer.passed_on) {
      passed_[value].reserve(windows_.tokens.size() * program[value].width);
    }
    const auto tables = page_tables_for(layer, length);
    const std::vector<float> alike(length, 1);
    std::vector<float> received;
    for (int first = 0; first < std::ssize(windows_.tokens); first += length) {
      throw_if_interrupted();
      received.clear();
      for (std::int64_t token = first; token < first + length; ++token) {
        for (const ValueId value : layer.received) {
          const float* row = &passed_.at(value)[token * program[value].width];
          received.insert(received.end(), row, row + program[value].width);
        }
      }
      const auto tokens = std::span(windows_.tokens).subspan(first, length);
      const backend::Batch batch{.tokens = {tokens.begin(), tokens.end()},
                                 .segments = {{0, length, tables, backend::kLoneState}},
                                 .input = received};
      executor->submit(batch);
      executor->wait();
      const std::vector<float> sinks = emphasize_sinks(received, length);
      for (size_t at = 0; at < hessians_.size(); ++at) {
        const Layer::Input& input = layer.inputs[at];
        hessians_[at].add(executor->read(output_name(input.value)),
                          input.feeds_attention ? sinks : alike, workers_);
      }
      for (const ValueId value : layer.passed_on) {
        const backend::Rows rows = executor->read(output_name(value));
        std::vector<float>& all = passed_[value];
        for (int row = 0; row < length; ++row)
          all.insert(all.end(), rows[row].begin(), rows[row].end());
      }
    }
  }
  std::erase_if(passed_, [&](const auto& entry) {
    return !is_received_after(layers_, layers_run_, entry.first);
  });
  ++layers_run_;
}

void Calibrator::prepare(const Weight& weight) {
  PLAIT_CHECK(prepared_ < ordered_.size() && weight.tensor == ordered_[prepared_].tensor);
  const Place place = places_[prepared_];
  const bool has_same_input = prepared_ > 0 && places_[prepared_ - 1] == place;
  ++prepared_;
  if (place.layer < 0) {
    feedback_ = without_feedback(weight.columns);
  } else if (!has_same_input) {
    feedback_.clear();
    while (layers_run_ <= place.layer) run_next_layer();
    feedback_ = std::move(hessians_[place.input]).factor(workers_);
  }
}

void Calibrator::read(const Weight& weight, int first_panel, std::span<std::byte> out) const {
  if (!is_calibrated(weight)) return source_.read(weight, first_panel, out);
  Weight exact = weight;
  exact.format = program::kF32;
  std::vector<float> floats(exact.panel_bytes() / sizeof(float));
  for (int panel = first_panel; !out.empty(); ++panel, out = out.subspan(weight.panel_bytes())) {
    std::ranges::fill(floats, 0.0F);
    source_.read(exact, panel, std::as_writable_bytes(std::span(floats)));
    // Feedback would spread a damaged weight, or one that no half float can scale, along its row.
    int unusable = 0;
    for (const float value : floats) unusable += !(std::abs(value) < 1e4F);
    if (unusable > 0) {
      source_.read(weight, panel, out.first(weight.panel_bytes()));
    } else {
      round_panel(weight.format, floats, feedback_, effort_.scales, workers_, out.data());
    }
  }
}

}  // namespace plait::calibration
