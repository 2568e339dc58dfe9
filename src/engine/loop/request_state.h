// A request inside the engine: its settings, and the turning of its tokens into outputs.
#pragma once
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/load/text_processor.h"
#include "engine/vision/spans.h"
#include "grammar/compiler.h"
#include "grammar/matcher.h"
#include "plait/request.h"
#include "sampling/sampler.h"
#include "scheduler/scheduler.h"
#include "text/stop_strings.h"
#include "text/stream_decoder.h"

namespace plait::engine {

using Clock = std::chrono::steady_clock;

// What a request may still spend on its grammar masks. The Masker sets it for each step.
struct MaskAllowance {
  grammar::Work work = 0;
  int costly_steps = 0;  // For this many more steps, it counts as costly.
};

class RequestState {
 public:
  // The request must have been checked, and `grammar` is compiled from its constraint, if it has
  // one. The processor must outlive this object.
  RequestState(Request request, const TextProcessor& processor,
               std::shared_ptr<const grammar::Grammar> grammar, int adapter = backend::kNoAdapter,
               RequestImages images = {});

  // It is false while its grammar waits for memory.
  bool is_ready() const { return !grammar_ || grammar_->is_ready(); }

  RequestId id() const { return output_.id; }
  // Describes what is left of the request, which is all of it unless a step has failed.
  scheduler::RequestSpec to_schedule() const;

  const RequestImage& image(int index) const { return images_.images[index]; }

  // Samplers read these, from several threads at once.
  std::span<const TokenId> prompt() const { return prompt_; }
  const sampling::Settings& settings() const { return settings_; }
  std::span<const TokenId> stop_tokens() const { return roles_.stops; }
  std::optional<int> top_logprobs() const {
    return picks_best() ? logprobs_.value_or(0) : logprobs_;
  }
  int top_prompt_logprobs() const { return prompt_logprobs_.value_or(0); }

  // The sample's answer so far, followed by `drafts`. It lasts until the next call for this sample.
  std::span<const TokenId> answer_with(int sample, std::span<const TokenId> drafts);

  bool is_constrained() const { return grammar_ != nullptr; }
  int sample_count() const { return static_cast<int>(samples_.size()); }
  void use_mask_cache(grammar::MaskCache& cache) { mask_cache_ = &cache; }
  MaskAllowance& mask_allowance() { return mask_allowance_; }
  grammar::Matcher* matcher(int sample);  // Gives null if there is no constraint.
  void release_mask(int sample);

  // The loop reports these events, in this order.
  void start(Clock::time_point now);
  void add_prompt_logprobs(Logprobs logprobs);
  void end_prompt(int cached_tokens, Clock::time_point now);
  // Returns whether the sample has ended. `is_last` says that it has room for no more.
  bool add_token(int sample, Logprobs sampled, bool is_last, Clock::time_point now);
  // With best_of, output piles up until every sample has ended. This bounds it.
  bool fail_if_too_large();
  void fail(std::string error, std::string field = {});  // With a field, the request is at fault.
  void fail_on_constraint(std::string_view reason);
  // Prepares the request to be scheduled again. Returns how many steps have failed since its last
  // token, this one included.
  int note_failed_step();

  bool has_started() const { return has_started_; }
  bool finished() const { return output_.finished; }
  bool has_output() const { return finished() || (!picks_best() && !output_.samples.empty()); }
  RequestOutput take_output();

 private:
  struct Sample {
    text::StreamDecoder decoder;
    text::StopMatcher stops;
    std::vector<TokenId> tokens;  // Drafts may follow the first `length`.
    int length = 0;
    double logprob_sum = 0;
    Clock::time_point last_token_time;
    bool has_ended = false;
  };

  bool picks_best() const { return std::ssize(samples_) > n_; }
  double seconds_since_arrival(Clock::time_point now) const;
  SampleOutput& output_of(int sample);
  void count_token(Sample& sample, Clock::time_point now);
  void end_sample(int sample, FinishReason reason);
  void keep_best();

  sampling::Settings settings_;
  std::vector<TokenId> prompt_;
  RequestImages images_;
  grammar::TokenRoles roles_;
  std::shared_ptr<const grammar::Grammar> grammar_;
  grammar::MaskCache* mask_cache_ = nullptr;
  MaskAllowance mask_allowance_;
  std::string constraint_field_;
  int n_;
  std::optional<int> max_tokens_;
  int min_tokens_;
  std::optional<int> logprobs_;
  std::optional<int> prompt_logprobs_;
  std::string cache_salt_;
  int adapter_;
  std::optional<std::uint64_t> client_;
  std::vector<int> cache_breakpoints_;

  std::vector<Sample> samples_;
  std::vector<std::unique_ptr<grammar::Matcher>> matchers_;  // Only samples under way have one.
  int live_samples_;
  RequestOutput output_;           // The output that has not been taken yet.
  std::int64_t output_bytes_ = 0;  // The size of all output so far.
  bool has_started_ = false;
  bool has_prefilled_ = false;
  int failed_steps_ = 0;
  Usage usage_;
  Clock::time_point arrival_ = Clock::now();
  Clock::duration gap_time_{};  // The sum of the inter-token latencies.
  std::int64_t gaps_ = 0;
};

}  // namespace plait::engine
