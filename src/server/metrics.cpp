#include "server/metrics.h"

#include <fmt/core.h>

namespace plait::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP plait_{0} {1}\n# TYPE plait_{0} {2}\n", name, help, type);
}

}  // namespace

void Metrics::Histogram::observe(double seconds) {
  for (size_t bucket = 0; bucket < kBounds.size(); ++bucket) {
    if (seconds <= kBounds[bucket]) ++counts_up_to_bound_[bucket];
  }
  ++count_;
  sum_ += seconds;
}

void Metrics::Histogram::write(std::string_view name, std::string_view help,
                               std::string& out) const {
  out += heading(name, "histogram", help);
  for (size_t bucket = 0; bucket < kBounds.size(); ++bucket) {
    out += fmt::format("plait_{}_bucket{{le=\"{}\"}} {}\n", name, kBounds[bucket],
                       counts_up_to_bound_[bucket]);
  }
  out +=
      fmt::format("plait_{0}_bucket{{le=\"+Inf\"}} {1}\nplait_{0}_sum {2}\nplait_{0}_count {1}\n",
                  name, count_, sum_);
}

void Metrics::count_finished(const Usage& usage) {
  ++finished_;
  queue_.observe(usage.queue_seconds);
  if (usage.completion_tokens > 0) first_token_.observe(usage.first_token_seconds);
  if (usage.seconds_per_token) per_token_.observe(*usage.seconds_per_token);
}

std::string Metrics::text(const EngineStats& stats) const {
  std::string out;
  const auto write = [&](std::string_view name, std::int64_t value, std::string_view help) {
    out += heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    out += fmt::format("plait_{} {}\n", name, value);
  };
  write("requests_running", stats.requests_running, "Requests being computed.");
  write("requests_waiting", stats.requests_waiting, "Requests waiting for their turn.");
  write("requests_finished_total", finished_, "Requests that ran to their end.");
  write("requests_aborted_total", aborted_, "Requests dropped early, as when the client left.");
  write("kv_pages", stats.kv_pages, "Pages in the KV cache.");
  write("kv_pages_in_use", stats.kv_pages_in_use, "Pages held by requests, not merely cached.");
  write("preemptions_total", stats.preemptions, "Times that a sample gave up its pages to others.");
  write("prompt_tokens_total", stats.prompt_tokens, "Prompt tokens, each counted once.");
  write("cached_prompt_tokens_total", stats.cached_prompt_tokens,
        "Prompt tokens found in the prefix cache.");
  write("generated_tokens_total", stats.generated_tokens, "Generated tokens, each counted once.");
  write("draft_tokens_total", stats.draft_tokens, "Tokens proposed by speculation.");
  write("draft_tokens_accepted_total", stats.draft_tokens_accepted, "Proposed tokens accepted.");
  first_token_.write("time_to_first_token_seconds",
                     "TTFT: from a request's arrival to its first token.", out);
  per_token_.write("time_per_token_seconds", "A request's mean time between two tokens.", out);
  queue_.write("queue_time_seconds", "From a request's arrival to its first step.", out);
  return out;
}

}  // namespace plait::server
