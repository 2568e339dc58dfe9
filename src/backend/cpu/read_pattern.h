// Chooses whether a thread reads several panels side by side, or one after another.
#pragma once
#include <algorithm>
#include <cstdlib>

namespace plait::backend::cpu {

// Either can be a quarter faster, by the processor and even by the state of its memory. So one op
// of a small step is timed both ways, in two steps, and the faster way gets a vote. No result
// depends on the choice.
class ReadPattern {
 public:
  static constexpr int kMaxRows = 8;  // Larger steps do not wait for memory.

  bool side_by_side() const { return (votes_ > 0) != is_trying_other_; }

  // The timed op runs between these two.
  void start() { is_trying_other_ = rest_ == 0 && tried_rows_ == 0; }
  void finish(int rows, double seconds) {
    if (is_trying_other_) {
      tried_rows_ = rows;
      tried_seconds_ = seconds;
    } else if (tried_rows_ == 0) {
      --rest_;
    } else {
      if (rows == tried_rows_) vote_for(side_by_side() == (seconds < tried_seconds_));
      tried_rows_ = 0;
    }
    is_trying_other_ = false;
  }

 private:
  static constexpr int kMaxLead = 4;
  static constexpr int kRestSteps = 32;  // These pass between trials, once one way is in full lead.

  void vote_for(bool several) {
    votes_ = std::clamp(votes_ + (several ? 1 : -1), -kMaxLead, kMaxLead);
    if (std::abs(votes_) == kMaxLead) rest_ = kRestSteps;
  }

  int votes_ = 0;
  int rest_ = 0;
  bool is_trying_other_ = false;
  int tried_rows_ = 0;  // It is 0 unless the other way was timed last.
  double tried_seconds_ = 0;
};

}  // namespace plait::backend::cpu
