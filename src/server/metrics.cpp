#include "server/metrics.h"

#include <fmt/core.h>

#include "base/utf8.h"

namespace plait::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP plait_{0} {1}\n# TYPE plait_{0} {2}\n", name, help, type);
}

std::string model_label(std::string_view model) {
  std::string label = "model=\"";
  for (const char byte : utf8::repair(model)) {
    if (byte == '\\' || byte == '"' || byte == '\n') label += '\\';
    label += byte == '\n' ? 'n' : byte;
  }
  return label + '"';
}

std::string in_braces(const std::string& labels) {
  return labels.empty() ? "" : '{' + labels + '}';
}

}  // namespace

void Metrics::Histogram::observe(double seconds) {
  for (size_t bucket = 0; bucket < kBounds.size(); ++bucket) {
    if (seconds <= kBounds[bucket]) ++counts_up_to_bound_[bucket];
  }
  ++count_;
  sum_ += seconds;
}

void Metrics::Histogram::write(std::string_view name, const std::string& label,
                               std::string& out) const {
  const std::string start =
      fmt::format("plait_{}_bucket{{{}{}le=", name, label, label.empty() ? "" : ",");
  for (size_t bucket = 0; bucket < kBounds.size(); ++bucket) {
    out += fmt::format("{}\"{}\"}} {}\n", start, kBounds[bucket], counts_up_to_bound_[bucket]);
  }
  out += fmt::format("{0}\"+Inf\"}} {3}\nplait_{1}_sum{2} {4}\nplait_{1}_count{2} {3}\n", start,
                     name, in_braces(label), count_, sum_);
}

void Metrics::count_finished(const std::string& model, const Usage& usage) {
  Counts& counts = counts_[model];
  ++counts.finished;
  counts.queue.observe(usage.queue_seconds);
  if (usage.completion_tokens > 0) counts.first_token.observe(usage.first_token_seconds);
  if (usage.seconds_per_token) counts.per_token.observe(*usage.seconds_per_token);
}

Metrics::Counts Metrics::counts_of(const std::string& model) const {
  const auto found = counts_.find(model);
  return found == counts_.end() ? Counts() : found->second;
}

std::string Metrics::text(std::vector<engine::ModelStatus> models, bool has_labels) const {
  using Model = engine::ModelStatus;
  if (!has_labels) models.resize(1);
  std::string out;
  const auto label_for = [&](const Model& model) {
    return has_labels ? model_label(model.name) : "";
  };
  const auto write = [&](std::string_view name, const auto& value_of, std::string_view help) {
    out += heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    for (const Model& model : models) {
      const auto value = value_of(model);
      out += fmt::format("plait_{}{} {}\n", name, in_braces(label_for(model)), value);
    }
  };
  const auto stat = [](auto member) {
    return [member](const Model& model) { return model.stats.*member; };
  };
  const auto count = [this](std::int64_t Counts::*member) {
    return [this, member](const Model& model) { return counts_of(model.name).*member; };
  };
  const auto write_times = [&](std::string_view name, Histogram Counts::*times,
                               std::string_view help) {
    out += heading(name, "histogram", help);
    for (const Model& model : models)
      (counts_of(model.name).*times).write(name, label_for(model), out);
  };

  if (has_labels) {
    write(
        "model_loaded", [](const Model& model) { return model.is_loaded ? 1 : 0; },
        "Whether it is in memory.");
    write(
        "model_loads_total", [](const Model& model) { return model.loads; },
        "Times that it was loaded.");
    write(
        "model_memory_bytes",
        [](const Model& model) { return model.is_loaded ? model.facts.bytes : 0; },
        "Its weights, KV cache and buffers, if it is loaded.");
  }
  write("requests_running", stat(&EngineStats::requests_running), "Requests being computed.");
  write("requests_waiting", stat(&EngineStats::requests_waiting),
        "Requests waiting for their turn.");
  write("requests_finished_total", count(&Counts::finished), "Requests that ran to their end.");
  write("requests_aborted_total", count(&Counts::aborted),
        "Requests dropped early, as when the client left.");
  write("kv_pages", stat(&EngineStats::kv_pages), "Pages in the KV cache.");
  write("kv_pages_in_use", stat(&EngineStats::kv_pages_in_use),
        "Pages held by requests, not merely cached.");
  write("preemptions_total", stat(&EngineStats::preemptions),
        "Times that a sample gave up its pages to others.");
  write("prompt_tokens_total", stat(&EngineStats::prompt_tokens),
        "Prompt tokens, each counted once.");
  write("cached_prompt_tokens_total", stat(&EngineStats::cached_prompt_tokens),
        "Prompt tokens found in the prefix cache.");
  write("generated_tokens_total", stat(&EngineStats::generated_tokens),
        "Generated tokens, each counted once.");
  write("draft_tokens_total", stat(&EngineStats::draft_tokens), "Tokens proposed by speculation.");
  write("draft_tokens_accepted_total", stat(&EngineStats::draft_tokens_accepted),
        "Proposed tokens accepted.");
  write("prompt_images_total", stat(&EngineStats::prompt_images), "Images in prompts.");
  write("encoded_images_total", stat(&EngineStats::encoded_images),
        "Images that the vision tower ran on, since no cache had them.");
  write("image_encoding_seconds_total", stat(&EngineStats::encoding_seconds),
        "The time that the vision tower took.");
  write_times("time_to_first_token_seconds", &Counts::first_token,
              "TTFT: from a request's arrival to its first token.");
  write_times("time_per_token_seconds", &Counts::per_token,
              "A request's mean time between two tokens.");
  write_times("queue_time_seconds", &Counts::queue, "From a request's arrival to its first step.");
  return out;
}

}  // namespace plait::server
