#include "engine/stand_in_gpu.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>

#include "backend/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/math.h"
#include "sampling/plain_top_k.h"
#include "sampling/row.h"

namespace plait::test {
namespace {

namespace gpu = backend::gpu;
using Fault = StandInCard::Fault;

class StandInExecutor final : public backend::Executor {
 public:
  StandInExecutor(std::unique_ptr<Executor> inner, Fault fault, bool is_wide, LogitTraffic& traffic)
      : inner_(std::move(inner)), fault_(fault), is_wide_(is_wide), traffic_(traffic) {}

  void submit(const backend::Batch& batch) override {
    merges_splits_ = batch.tokens.size() <= 64 && !batch.segments.empty() &&
                     batch.segments[0].first_position >= 256;
    ++traffic_.submissions;
    inner_->submit(batch);
  }
  void wait() override {
    if (fault_ == Fault::lost) fail<EngineFailure>("The GPU was lost.");
  }
  void pick(std::span<const int> rows) override {
    picked_ = rows.size();
    inner_->pick(rows);
  }
  backend::Rows read(std::string_view output) override {
    if (output.starts_with(program::kLogits)) ++traffic_.row_reads;
    const backend::Rows rows = inner_->read(output);
    if (fault_ == Fault::wrong_kernels) rows[0].back() = 1e6;
    if (fault_ == Fault::wrong_wide_matmuls && is_wide_) {
      for (int row = 0; row < static_cast<int>(picked_); ++row) rows[row].back() = 1e30F;
    }
    if (rounds_differently()) {
      float& last = rows[static_cast<int>(picked_) - 1].back();
      last = std::nextafter(last, 0.0F);
    }
    return rows;
  }
  std::span<const backend::TopK> top_k(std::string_view output,
                                       std::span<const backend::TopKRequest> requests) override {
    ++traffic_.top_k_lists;
    lists_.clear();
    candidates_.resize(requests.size());
    for (const backend::TopKRequest& asked : requests) {
      const std::span<const float> row = inner_->read(output)[asked.row];
      PLAIT_CHECK(asked.ids <= std::ssize(row));
      lists_.push_back(plain_top_k(row, asked, candidates_[lists_.size()], random_));
      if (asked.scale == 1 && asked.allowed.empty()) match_the_cpus_sum(row.first(asked.ids));
    }
    if (fault_ == Fault::wrong_top_k) ++candidates_[0][0].token;
    return lists_;
  }

  std::int64_t saved_bytes(backend::PageKind kind) const override {
    return inner_->saved_bytes(kind);
  }
  void save(backend::PageKind kind, std::span<const backend::SavedPage> pages) override {
    inner_->save(kind, pages);
  }
  void restore(backend::PageKind kind, std::span<const backend::SavedPage> pages) override {
    inner_->restore(kind, pages);
  }

  bool can_queue() const override { return true; }
  // It draws with no regard for filters, and now and then at random, so it is often wrong.
  std::span<const backend::TopK> top_k_and_submit(std::string_view output,
                                                  std::span<const backend::TopKRequest> requests,
                                                  const backend::Batch& next) override {
    ++traffic_.drawn_steps;
    top_k(output, requests);
    for (backend::TopK& list : lists_) {
      if (!list.candidates.empty())
        list.drawn = list.candidates[random_() % 8 == 0 ? list.candidates.size() - 1 : 0].token;
    }
    backend::Batch batch = next;
    for (TokenId& token : batch.tokens) token = lists_.at(backend::drawn_token(0) - token).drawn;
    submit(batch);
    return lists_;
  }

 private:
  // Logprobs can then be compared with the CPU's bit for bit.
  void match_the_cpus_sum(std::span<const float> logits) {
    sampling::Row row(static_cast<int>(logits.size()));
    if (!row.load(logits)) return;
    lists_.back().log_sum_exp = row.best_logit() + math::log(row.weight(sampling::kMinPossible, 1));
  }

  // As on real GPUs, these faults show only in long sums.
  bool rounds_differently() const {
    return (fault_ == Fault::gemm_rounds_differently && is_wide_ && picked_ > 32) ||
           (fault_ == Fault::gemv_of_4_rounds_differently && is_wide_ && picked_ == 4) ||
           (fault_ == Fault::flash_decoding_rounds_differently && merges_splits_);
  }

  std::unique_ptr<Executor> inner_;
  Fault fault_;
  bool is_wide_;
  bool merges_splits_ = false;
  size_t picked_ = 0;
  LogitTraffic& traffic_;
  std::vector<backend::TopK> lists_;
  std::vector<std::vector<backend::Candidate>> candidates_;
  std::mt19937 random_{1};
};

class StandInBackend final : public backend::Backend {
 public:
  StandInBackend(ThreadPool& pool, StandInCard card, LogitTraffic* traffic)
      : inner_(backend::make_cpu_backend(pool)),
        card_(std::move(card)),
        traffic_(traffic != nullptr ? *traffic : uncounted_) {}

  double speedup() const { return card_.speedup; }

  std::string description() const override {
    return card_.info.name + (card_.info.features == gpu::Features::baseline ? ", baseline" : "");
  }
  backend::Footprint footprint(const program::Program& program,
                               const backend::Capacity& capacity) const override {
    if (card_.fault == Fault::refuses_wide_heads && program.cache.has_heads() &&
        program.cache.groups[0].key_size > 64) {
      fail("The heads are too wide.");
    }
    backend::Footprint footprint = inner_->footprint(program, capacity);
    footprint.max_pages = card_.max_pages;
    return footprint;
  }
  std::shared_ptr<const backend::Weights> load(const program::Program& program,
                                               const program::WeightSource& source,
                                               const LoadOptions& options) override {
    return inner_->load(program, source, options);
  }
  std::unique_ptr<backend::Executor> bind(const program::Program& program,
                                          std::shared_ptr<const backend::Weights> weights,
                                          const backend::Capacity& capacity) override {
    const bool is_wide = std::ranges::any_of(
        program.weights, [](const program::Weight& weight) { return weight.columns >= 1024; });
    return std::make_unique<StandInExecutor>(inner_->bind(program, std::move(weights), capacity),
                                             card_.fault, is_wide, traffic_);
  }

 private:
  std::unique_ptr<Backend> inner_;
  StandInCard card_;
  LogitTraffic uncounted_;
  LogitTraffic& traffic_;
};

struct StandInDevice final : gpu::Device {
  explicit StandInDevice(StandInCard opened) : card(std::move(opened)) {}

  const gpu::DeviceInfo& info() const override { return card.info; }
  std::unique_ptr<gpu::Buffer> allocate(std::int64_t, gpu::Memory, std::string_view) override {
    std::abort();
  }
  std::unique_ptr<gpu::Recording> record(std::span<const gpu::Command>) override { std::abort(); }
  void submit(const gpu::Recording&) override { std::abort(); }
  void wait() override { std::abort(); }

  StandInCard card;
};

class StandInDriver final : public gpu::Driver {
 public:
  explicit StandInDriver(std::vector<StandInCard> cards) : cards_(std::move(cards)) {}

  gpu::DeviceList list() override {
    gpu::DeviceList found{.problem = cards_.empty() ? "it is not installed" : ""};
    for (const StandInCard& each : cards_) {
      if (each.fault == Fault::crashes_listing) std::abort();
      found.devices.push_back(each.info);
    }
    return found;
  }
  std::unique_ptr<gpu::Device> open(int index, gpu::Features limit) override {
    StandInCard opened = cards_.at(index);
    if (opened.fault == Fault::crashes ||
        (opened.fault == Fault::crashes_at_best && limit == opened.info.features)) {
      std::abort();
    }
    if (opened.fault == Fault::hangs) std::this_thread::sleep_for(std::chrono::hours(1));
    opened.info.features = std::clamp(limit, opened.min_features, opened.info.features);
    if (opened.fault == Fault::wrong_best_kernels) {
      opened.fault = limit <= opened.sound_features ? Fault::none : Fault::wrong_kernels;
    }
    return std::make_unique<StandInDevice>(std::move(opened));
  }

 private:
  std::vector<StandInCard> cards_;
};

}  // namespace

StandInCard card(const std::string& name, std::int64_t bytes) {
  return {{.name = name,
           .driver = "driver 1.0",
           .total_bytes = bytes,
           .free_bytes = bytes,
           .features = gpu::Features::integer_dot}};
}

engine::Gpus stand_in_gpus(std::vector<StandInCard> cuda, std::vector<StandInCard> vulkan) {
  engine::Gpus gpus{{{"cuda", std::make_shared<StandInDriver>(std::move(cuda))},
                     {"vulkan", std::make_shared<StandInDriver>(std::move(vulkan))}},
                    [](const std::shared_ptr<gpu::Device>& device, ThreadPool& pool) {
                      return make_stand_in_gpu(pool,
                                               dynamic_cast<const StandInDevice&>(*device).card);
                    }};
  gpus.time_matmuls = [](backend::Backend& timed) {
    const auto* stand_in = dynamic_cast<const StandInBackend*>(&timed);
    const double seconds = stand_in != nullptr ? 1 / stand_in->speedup() : 1;
    return backend::MatmulTimes{seconds, seconds};
  };
  return gpus;
}

engine::Gpus gpus_named(const std::string& words) {
  const std::map<std::string, Fault> faults = {{"crashes", Fault::crashes},
                                               {"crashes-at-best", Fault::crashes_at_best},
                                               {"crashes-listing", Fault::crashes_listing},
                                               {"hangs", Fault::hangs},
                                               {"fast-lost", Fault::lost}};
  std::vector<StandInCard> cards;
  std::istringstream rest(words);
  for (std::string word; rest >> word;) {
    // "slow+" is the card "slow" on a better day, and "slow+new" has a new driver too.
    StandInCard& made = cards.emplace_back(card(word.substr(0, word.find_first_of("+-")), 1000));
    if (faults.contains(word)) made.fault = faults.at(word);
    if (word == "slow") made.speedup = 0.5;
    if (word.ends_with("new")) made.info.driver = "driver 2.0";
    if (word == "crashes-at-best") made.info.name = word;
  }
  return stand_in_gpus({}, cards);
}

std::unique_ptr<backend::Backend> make_stand_in_gpu(ThreadPool& pool, const StandInCard& card,
                                                    LogitTraffic* traffic) {
  return std::make_unique<StandInBackend>(pool, card, traffic);
}

}  // namespace plait::test
