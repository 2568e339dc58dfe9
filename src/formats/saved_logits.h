// The log-probabilities that `llama-perplexity --kl-divergence-base` saves, so that several engines
// can be measured against one baseline.
#pragma once
#include <span>
#include <vector>

#include "base/file.h"
#include "base/types.h"

namespace plait::formats {

class SavedLogits {
 public:
  // The file says nothing of a token whose log-probability is not above this.
  static constexpr float kFloor = -16;

  explicit SavedLogits(const std::filesystem::path& path);

  int window_tokens() const { return window_tokens_; }
  int vocabulary() const { return vocabulary_; }
  const std::vector<TokenId>& tokens() const { return tokens_; }  // They are whole windows.

  // A window's rows are those of its second half, but for the last token.
  std::vector<float> logprobs(int window, int row) const;

 private:
  int rows() const { return window_tokens_ - 1 - window_tokens_ / 2; }
  std::int64_t row_bytes() const {
    return 8 + 2 * round_up(std::int64_t{vocabulary_}, std::int64_t{2});
  }

  InputFile file_;
  int window_tokens_ = 0;
  int vocabulary_ = 0;
  std::int64_t first_row_at_ = 0;
  std::vector<TokenId> tokens_;
};

}  // namespace plait::formats
