// Quantizes a model by what its weights meet when it reads a text, one layer at a time.
#pragma once
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "calibration/hessian.h"
#include "calibration/layers.h"

namespace plait::calibration {

struct Effort {
  int tokens;  // It reads at most this much of the text.
  int span;    // Errors are fed back across at most this many columns.
  int scales;  // Each block tries this many.
};

inline constexpr Effort kQuickEffort{12288, 2048, 16};
inline constexpr Effort kBestEffort{32768, 2048, 48};

// Prose, code, mathematics and dialogue in a dozen languages, which a model wrote for this purpose.
std::string_view default_text();

// The text as sequences of one length, which is a multiple of 16.
struct Windows {
  int length;
  std::vector<TokenId> tokens;

  int count() const { return static_cast<int>(tokens.size()) / length; }
};

// Takes windows evenly from all of `text`, which must fill one. Each starts with `opening`.
Windows cut_into_windows(std::span<const TokenId> text, std::span<const TokenId> opening,
                         int max_context, const Effort& effort);
int window_length(int max_context);

// The result depends on nothing but the program, the weights, the tokens and the effort.
class Calibrator final : public program::WeightSource {
 public:
  // `whole` has the formats to write, and `source` must give its weights in any format. Both must
  // outlive this.
  Calibrator(const program::Program& whole, const program::WeightSource& source, Windows windows,
             const Effort& effort, ThreadPool& pool, const backend::InstructionSet& kernels);

  // The most memory that one takes.
  static std::int64_t peak_bytes(const program::Program& whole, int tokens, int max_context,
                                 const Effort& effort, int threads);

  // Every weight of the program, in the order in which they must be prepared.
  std::span<const program::Weight> weights() const { return ordered_; }

  // Makes it the one that read() gives. This uses the pool.
  void prepare(const program::Weight& weight);

  void read(const program::Weight& weight, int first_panel,
            std::span<std::byte> out) const override;

 private:
  void run_next_layer();

  const program::WeightSource& source_;
  Windows windows_;
  Effort effort_;
  Workers workers_;
  std::unique_ptr<backend::Backend> backend_;
  std::vector<Layer> layers_;

  struct Place {
    int layer = -1;  // The weight multiplies no value that the program shows.
    int input = 0;

    bool operator==(const Place&) const = default;
  };
  std::vector<program::Weight> ordered_;
  std::vector<Place> places_;  // There is one for each of those.
  size_t prepared_ = 0;

  int layers_run_ = 0;
  std::map<program::ValueId, std::vector<float>> passed_;  // Each is [token][column].
  std::vector<Hessian> hessians_;                          // They are for the last layer run.
  std::vector<Feedback> feedback_;                         // It is for the prepared weight.
};

}  // namespace plait::calibration
