#include "backend/gpu/work_rates.h"

#include <algorithm>

#include "backend/gpu/matmul_launch.h"

namespace plait::backend::gpu {
namespace {

// Multiplies square matrices of zeros.
class GemmTimer {
 public:
  GemmTimer(Device& device, const ReadClock& now) : device_(device), now_(now) {
    while (matrix_bytes() > device.info().max_buffer_bytes) max_side_ /= 2;
    constexpr std::string_view kPurpose = "measuring the device";
    table_ = device.allocate(kBindingAlignment, Memory::device, kPurpose);
    zeros_ = device.allocate(matrix_bytes(), Memory::device, kPurpose);
    out_ = device.allocate(matrix_bytes(), Memory::device, kPurpose);
    device.submit(*device.record(std::vector<Command>{Fill{whole(*zeros_)}}));
  }

  // Each try has eight times the work of the last, until one dwarfs the cost of a submission.
  double rate_of(const program::WeightFormat& format) {
    constexpr double kLongEnoughSeconds = 0.005;
    constexpr int kMaxRepeats = 64;
    int side = std::min(64, max_side_);
    for (int repeats = 1;;) {
      const double seconds = time(gemm(format, side), side, repeats);
      if (seconds >= kLongEnoughSeconds || repeats == kMaxRepeats) {
        return 1.0 * side * side * side * repeats / std::max(seconds, 1e-6);
      }
      if (side < max_side_) {
        side *= 2;
      } else {
        repeats *= 8;
      }
    }
  }

 private:
  std::int64_t matrix_bytes() const { return kWordBytes * max_side_ * max_side_; }

  Dispatch gemm(const program::WeightFormat& format, int side) const {
    const program::Weight matrix{
        .role = program::Weight::Role::projection, .rows = side, .columns = side, .format = format};
    const Launch launch = matmul_launch(
        device_.info(), matrix, {.rows = side},
        {.in_pitch = side, .columns = side, .routing = kForAllRows, .choices_per_input = 1});
    const Range zeros = whole(*zeros_);
    return {
        .kernel = launch.kernel,
        .constants = launch.constants,
        .bindings = {whole(*table_), zeros, zeros, zeros, zeros, zeros, whole(*out_), whole(*out_)},
        .parameters = launch.parameters,
        .groups = launch.groups,
        .threads = launch.threads,
        .shared_bytes = launch.shared_bytes};
  }

  // Returns the best of three runs, since the first may compile the kernel or wake the GPU.
  double time(const Dispatch& dispatch, int rows, int repeats) {
    // The kernel reads only the count of rows from the table.
    std::vector<Command> commands = {Fill{whole(*table_), static_cast<std::uint32_t>(rows)}};
    for (int repeat = 0; repeat < repeats; ++repeat) {
      commands.emplace_back(Barrier{});
      commands.emplace_back(dispatch);
    }
    const auto recording = device_.record(commands);
    double best = std::numeric_limits<double>::infinity();
    for (int run = 0; run < 3; ++run) {
      const auto start = now_();
      device_.submit(*recording);
      device_.wait();
      best = std::min(best, std::chrono::duration<double>(now_() - start).count());
    }
    return best;
  }

  Device& device_;
  const ReadClock& now_;
  int max_side_ = 1024;
  std::unique_ptr<Buffer> table_;
  std::unique_ptr<Buffer> zeros_;
  std::unique_ptr<Buffer> out_;
};

}  // namespace

WorkRates measure_work_rates(Device& device, const ReadClock& now) {
  GemmTimer timer(device, now);
  return {.integer = timer.rate_of(program::kQ4), .floats = timer.rate_of(program::kF16)};
}

}  // namespace plait::backend::gpu
