#include "cli/bench_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json.h"

namespace plait::cli {
namespace {
using engine::Throughput;

// Each is a fraction of a peak of the roofline. It is 0 if that peak is unknown or unused.
struct Utilization {
  double read_bandwidth;
  double integer_peak;
};

Utilization utilization_of(const Throughput& throughput, const backend::Roofline& roofline) {
  const auto fraction = [](double rate, double peak) { return peak > 0 ? rate / peak : 0; };
  return {fraction(throughput.read_bytes_per_second, roofline.read_bytes_per_second),
          fraction(throughput.integer_ops_per_second, roofline.integer_ops_per_second)};
}

Json null_if_zero(double value) { return value > 0 ? Json(value) : Json(); }

Json throughput_json(const std::string& prefix, const Throughput& throughput,
                     const backend::Roofline& roofline) {
  const Utilization used = utilization_of(throughput, roofline);
  return {{prefix + "tokens_per_second", throughput.tokens_per_second},
          {prefix + "share_of_read_bandwidth", null_if_zero(used.read_bandwidth)},
          {prefix + "share_of_integer_peak", null_if_zero(used.integer_peak)}};
}

Json phases_json(const Throughput& prefill, const Throughput& decode,
                 const backend::Roofline& roofline) {
  Json json = throughput_json("prefill_", prefill, roofline);
  json.update(throughput_json("decode_", decode, roofline));
  return json;
}

Json run_json(const engine::SpeedRun& run, const backend::Roofline& roofline) {
  Json json = phases_json(run.prefill, run.decode, roofline);
  json.update({{"first_token_seconds", run.first_token_seconds},
               {"repeated_first_token_seconds", run.repeated_first_token_seconds},
               {"peak_kv_pages", run.peak_kv_pages}});
  return json;
}

std::string percent(double fraction) {
  return fraction > 0 ? fmt::format("{:.0f}%", 100 * fraction) : "-";
}

std::string giga(double rate, std::string_view unit) {
  return rate > 0 ? fmt::format("{:.1f} {}", rate / 1e9, unit) : "unknown";
}

Json percentiles_json(const std::optional<Percentiles>& seconds) {
  return seconds ? Json{{"p50", seconds->p50}, {"p99", seconds->p99}} : Json();
}

}  // namespace

std::string SpeedReport::text() const {
  std::string text = fmt::format(
      "{} at {} on {}; median of {} runs\nread bandwidth {}, integer peak {}\n\n", model,
      result.quantization, result.device, result.runs.size(),
      giga(roofline.read_bytes_per_second, "GB/s"), giga(roofline.integer_ops_per_second, "GOPS"));
  text += fmt::format("{:<36}{:>10}{:>14}{:>9}\n", "", "tokens/s", "of bandwidth", "of peak");
  const auto add_row = [&](const std::string& work, const Throughput& throughput,
                           std::string_view note = "") {
    const Utilization used = utilization_of(throughput, roofline);
    text += fmt::format("{:<36}{:10.1f}{:>14}{:>9}{}\n", work, throughput.tokens_per_second,
                        percent(used.read_bandwidth), percent(used.integer_peak), note);
  };
  const engine::SpeedRun& median = result.median;
  add_row(fmt::format("prefill of {} tokens", settings.prompt_tokens), median.prefill);
  if (settings.decode_tokens > 0) {
    add_row(fmt::format("decode of {} x {} tokens", settings.n, settings.decode_tokens),
            median.decode);
  }
  for (const engine::DepthSpeed& speed : result.depths) {
    add_row(fmt::format("prefill on to a depth of {}", speed.depth), speed.prefill);
    add_row(fmt::format("decode at a depth of {}", speed.depth), speed.decode);
  }
  for (const engine::StepSpeed& step : result.steps) {
    add_row(fmt::format("step of {}", step.tokens), step.throughput,
            fmt::format("  {:.1f} ms, {:.2f}x", 1000 * step.seconds(),
                        step.seconds() / result.steps[0].seconds()));
  }
  return text + fmt::format(
                    "\nfirst token after {:.1f} ms, or {:.1f} ms when the prompt is repeated\n"
                    "{} KV pages at the peak\n",
                    1000 * median.first_token_seconds, 1000 * median.repeated_first_token_seconds,
                    median.peak_kv_pages);
}

std::string SpeedReport::json() const {
  Json json = {{"model", model},
               {"device", result.device},
               {"quantization", result.quantization},
               {"read_bytes_per_second", null_if_zero(roofline.read_bytes_per_second)},
               {"integer_ops_per_second", null_if_zero(roofline.integer_ops_per_second)},
               {"prompt_tokens", settings.prompt_tokens},
               {"new_tokens", settings.decode_tokens},
               {"n", settings.n}};
  json.update(run_json(result.median, roofline));
  json["runs"] = json["depths"] = json["steps"] = Json::array();
  for (const engine::SpeedRun& run : result.runs) json["runs"].push_back(run_json(run, roofline));
  for (const engine::DepthSpeed& speed : result.depths) {
    Json entry = {{"depth", speed.depth}};
    entry.update(phases_json(speed.prefill, speed.decode, roofline));
    json["depths"].push_back(entry);
  }
  for (const engine::StepSpeed& step : result.steps) {
    Json entry = {{"tokens", step.tokens}, {"seconds", step.seconds()}};
    entry.update(throughput_json("", step.throughput, roofline));
    json["steps"].push_back(entry);
  }
  return dump_json(json) + "\n";
}

std::string LoadReport::text() const {
  std::string text = fmt::format(
      "{}: {} clients, {:.0f} tokens in, {} x {} out\n", result.url, settings.clients,
      result.mean_prompt_tokens.value_or(settings.prompt_tokens), settings.n, settings.max_tokens);
  text += fmt::format("{} of {} requests completed, {} of them short\n", result.completed,
                      result.requests, result.short_answers);
  text += fmt::format("{:.1f} tokens/s: {} tokens in {:.2f} s\n\n", result.tokens_per_second(),
                      result.tokens, result.seconds);
  text += fmt::format("{:<20}{:>12}{:>12}\n", "", "p50, ms", "p99, ms");
  const auto add_row = [&](std::string_view name, const std::optional<Percentiles>& seconds) {
    if (!seconds) return;
    text += fmt::format("{:<20}{:12.1f}{:12.1f}\n", name, 1000 * seconds->p50, 1000 * seconds->p99);
  };
  add_row("time to first token", result.first_token_seconds);
  add_row("time per token", result.seconds_per_token);
  add_row("whole answer", result.request_seconds);
  return text;
}

std::string LoadReport::json() const {
  const auto& prompt_tokens = result.mean_prompt_tokens;
  return dump_json({{"url", result.url},
                    {"clients", settings.clients},
                    {"prompt_tokens", prompt_tokens ? Json(*prompt_tokens) : Json()},
                    {"new_tokens", settings.max_tokens},
                    {"n", settings.n},
                    {"requests", result.requests},
                    {"completed", result.completed},
                    {"short_answers", result.short_answers},
                    {"failures", result.failures},
                    {"tokens", result.tokens},
                    {"seconds", result.seconds},
                    {"tokens_per_second", result.tokens_per_second()},
                    {"first_token_seconds", percentiles_json(result.first_token_seconds)},
                    {"seconds_per_token", percentiles_json(result.seconds_per_token)},
                    {"request_seconds", percentiles_json(result.request_seconds)}}) +
         "\n";
}

std::string LoadReport::failures() const {
  constexpr size_t kMaxReasons = 5;
  std::vector<std::pair<int, std::string>> reasons;
  for (const auto& [reason, count] : result.failures) reasons.emplace_back(count, reason);
  std::ranges::sort(reasons, std::greater{});
  reasons.resize(std::min(reasons.size(), kMaxReasons));
  std::string text =
      fmt::format("{} of {} requests to {} failed:", result.requests - result.completed,
                  result.requests, result.url);
  for (const auto& [count, reason] : reasons) text += fmt::format("\n  {} x {}", count, reason);
  if (result.failures.size() > kMaxReasons)
    text += fmt::format("\n  and {} other reasons", result.failures.size() - kMaxReasons);
  return text;
}

}  // namespace plait::cli
