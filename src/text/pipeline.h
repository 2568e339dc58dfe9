// Runs a normalizer's or a pre-tokenizer's steps.
#pragma once
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/spec.h"

namespace plait::text {

// A segment of text, which lasts for the call, and whether it begins the whole input.
using SegmentSink = std::function<void(std::string_view segment, bool at_start)>;

// Serves one input. Each segment goes through all the steps before the next is cut, so no list of
// segments is ever held.
class Pipeline {
 public:
  static constexpr std::size_t kMaxSteps = 64;

  Pipeline(std::span<const Step> steps, std::size_t input_bytes, SegmentSink sink);

  // The segment must be valid UTF-8. Empty segments are dropped, at any step.
  void feed(std::string_view segment, bool at_start) { run(0, segment, at_start); }

 private:
  void run(std::size_t index, std::string_view segment, bool at_start);
  void split(std::size_t index, std::string_view segment, bool at_start);
  void rewrite(const Step& step, std::string_view segment, bool at_start, std::string& out) const;
  void check_growth(const std::string& out) const;

  std::span<const Step> steps_;
  SegmentSink sink_;
  std::vector<std::string> outputs_;  // Each step has its own.
  std::size_t allowance_bytes_;       // Steps that feed on each other could grow without end.
};

}  // namespace plait::text
