#include "backend/matmul_times.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "program/builder.h"
#include "program/compile.h"

namespace plait::backend {
namespace {

constexpr int kTimedRows = 64;

// Untouched zeros would all be one page of memory. These bytes make scales of about 0.004.
class ConstantWeights final : public program::WeightSource {
 public:
  void read(const program::Weight& /*weight*/, int /*first_panel*/,
            std::span<std::byte> out) const override {
    std::ranges::fill(out, std::byte{0x1C});
  }
};

program::Program record_timed_layers(int width, int inner_width) {
  program::Builder model;
  program::ValueId x = model.embed_tokens({"embedding"}, kTimedRows, width);
  for (const std::string layer : {"first", "second"}) {
    x = model.linear(model.linear(x, inner_width, {layer + " up"}), width, {layer + " down"});
  }
  model.output("out", x, program::Output::Rows::every_token);
  program::Program recorded = std::move(model).finish();
  for (program::Weight& weight : recorded.weights) weight.format = program::kQ4;
  return program::compile(std::move(recorded));
}

// Takes the best run, since the first compiles kernels and clocks need time to rise.
double seconds_per_token(Executor& executor, int rows) {
  constexpr double kTotalSeconds = 0.25;
  constexpr int kMaxRuns = 200;
  std::vector<std::vector<PageId>> tables = {std::vector<PageId>(ceil_div(rows, kPageTokens))};
  std::iota(tables[0].begin(), tables[0].end(), 0);
  const Batch batch{std::vector<TokenId>(rows), {{0, rows, tables}}};
  double best = std::numeric_limits<double>::infinity();
  double spent = 0;
  for (int run = 0; run < kMaxRuns && spent < kTotalSeconds; ++run) {
    const auto start = std::chrono::steady_clock::now();
    executor.submit(batch);
    executor.wait();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::min(best, taken.count());
    if (run > 0) spent += taken.count();
  }
  return best / rows;
}

}  // namespace

MatmulTimes time_matmuls(Backend& backend, int width, int inner_width) {
  const program::Program layers = record_timed_layers(width, inner_width);
  const auto executor = backend.bind(layers, backend.load(layers, ConstantWeights(), {}),
                                     {kTimedRows, 1, kTimedRows / kPageTokens});
  return {seconds_per_token(*executor, 1), seconds_per_token(*executor, kTimedRows)};
}

}  // namespace plait::backend
