#include "engine/ranks/leader.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "backend/ranks/shard_backend.h"
#include "engine/ranks/rpc.h"
#include "engine/ranks/same_files.h"

namespace plait::engine {
namespace {

class LeadingExecutor final : public backend::Executor {
 public:
  LeadingExecutor(std::unique_ptr<Executor> own, ModelRole model, backend::Transport& transport)
      : own_(std::move(own)), model_(model), transport_(transport) {
    for (Message& message : saved_sizes(*own_).all_gather(transport_)) {
      for (std::vector<std::int64_t>& bytes : saved_bytes_) {
        bytes.push_back(message.next<std::int64_t>());
      }
    }
  }

  // The step finishes here, so that no other executor's all-gathers can come between its own.
  void submit(const backend::Batch& batch) override {
    in_step(Rpc::submit, [&] {
      send_batch(rpc_, batch, transport_);
      own_->submit(batch);
      own_->wait();
    });
  }
  void wait() override {}

  void pick(std::span<const int> rows) override {
    in_step(Rpc::pick, [&] {
      rpc_.put(rows);
      rpc_.send_to_others(transport_);
      own_->pick(rows);
    });
  }

  backend::Rows read(std::string_view output) override { return own_->read(output); }

  std::span<const backend::TopK> top_k(std::string_view output,
                                       std::span<const backend::TopKRequest> requests) override {
    return own_->top_k(output, requests);
  }

  std::int64_t saved_bytes(backend::PageKind kind) const override {
    const std::vector<std::int64_t>& parts = saved_bytes_[static_cast<size_t>(kind)];
    return std::accumulate(parts.begin(), parts.end(), std::int64_t{0});
  }
  void save(backend::PageKind kind, std::span<const backend::SavedPage> pages) override {
    move_pages(Rpc::save, kind, pages);
  }
  void restore(backend::PageKind kind, std::span<const backend::SavedPage> pages) override {
    move_pages(Rpc::restore, kind, pages);
  }

 private:
  // A saved page is each rank's part in turn, so only rank 0 needs a disk.
  void move_pages(Rpc call, backend::PageKind kind, std::span<const backend::SavedPage> pages) {
    in_step(call, [&] {
      rpc_.put(kind, pages.size());
      for (const backend::SavedPage& page : pages) rpc_.put(page.id);
      rpc_.send_to_others(transport_);
      call == Rpc::save ? own_->save(kind, pages) : own_->restore(kind, pages);
      const std::vector<std::int64_t>& sizes = saved_bytes_[static_cast<size_t>(kind)];
      for (const backend::SavedPage& page : pages) {
        std::byte* part = page.bytes + sizes[0];
        for (int rank = 1; rank < transport_.ranks(); part += sizes[rank++]) {
          pass_bytes(transport_, rank, {part, static_cast<size_t>(sizes[rank])},
                     call == Rpc::restore);
        }
      }
    });
  }

  // The others cannot leave a step halfway, so any fault in one ends the job.
  template <class Work>
  void in_step(Rpc kind, const Work& work) {
    try {
      rpc_.clear();
      rpc_.put(kind, model_);
      work();
    } catch (const std::exception& fault) {
      transport_.abandon(fault.what());
      throw EngineFailure(fault.what());
    }
  }

  std::unique_ptr<Executor> own_;
  ModelRole model_;
  backend::Transport& transport_;
  Message rpc_;
  std::array<std::vector<std::int64_t>, 2> saved_bytes_;  // [PageKind][rank]
};

class LeadingBackend final : public backend::ShardBackend {
 public:
  LeadingBackend(std::unique_ptr<Backend> inner, const ProcessGroup& group, const ModelSet& models,
                 ThreadPool& pool)
      : ShardBackend(std::move(inner), group.transport(), pool),
        group_(group),
        models_(models),
        pool_(pool) {}

  ~LeadingBackend() override {
    try {
      Message::of(Rpc::close).send_to_others(group_.transport());
    } catch (const EngineFailure&) {  // NOLINT(bugprone-empty-catch): the job is ending anyway.
    }
  }

  backend::Roofline measure_roofline(std::int64_t spare_bytes) override {
    Message::of(Rpc::measure).send_to_others(group_.transport());
    backend::Roofline own;
    group_.collectively([&] { own = ShardBackend::measure_roofline(spare_bytes); });
    backend::Roofline sum;
    for (Message& message : Message::of(own).all_gather(group_.transport())) {
      const auto each = message.next<backend::Roofline>();
      sum.read_bytes_per_second += each.read_bytes_per_second;
      sum.integer_ops_per_second += each.integer_ops_per_second;
    }
    return sum;
  }

  std::shared_ptr<const backend::Weights> load(const program::Program& program,
                                               const program::WeightSource& source,
                                               const LoadOptions& options) override {
    const ModelSpec& model = model_of(program);
    const ModelSpec* drafter = models_.find(ModelRole::drafter);
    const bool has_mtp_head =
        drafter != nullptr && drafter->head_kind == models::DraftHeadKind::mtp;
    Message::of(Rpc::load, model.role, has_mtp_head).send_to_others(group_.transport());
    group_.collectively([] {});  // The others may have no such model.
    check_same_model(group_, model, &model == &models_.served() ? group_.config().lora : "", pool_);
    std::shared_ptr<const backend::Weights> weights;
    group_.collectively([&] { weights = ShardBackend::load(program, source, options); });
    owners_[weights.get()] = model.role;
    return weights;
  }

  std::unique_ptr<backend::Executor> bind(const program::Program& program,
                                          std::shared_ptr<const backend::Weights> weights,
                                          const backend::Capacity& capacity) override {
    const ModelRole model = model_of(program).role;
    Message rpc = Message::of(Rpc::bind, model, owners_.at(weights.get()), capacity);
    rpc.send_to_others(group_.transport());
    std::unique_ptr<backend::Executor> own;
    group_.collectively([&] { own = ShardBackend::bind(program, weights, capacity); });
    return std::make_unique<LeadingExecutor>(std::move(own), model, group_.transport());
  }

 private:
  const ModelSpec& model_of(const program::Program& program) const {
    const auto found = std::ranges::find_if(
        models_, [&](const ModelSpec& model) { return &model.program == &program; });
    PLAIT_CHECK(found != models_.end());
    return *found;
  }

  const ProcessGroup& group_;
  const ModelSet& models_;
  ThreadPool& pool_;
  std::map<const backend::Weights*, ModelRole> owners_;
};

bool has_experts(const ModelSpec& model) {
  const auto is_mixture = [](const program::Op& op) {
    return std::holds_alternative<program::Experts>(op);
  };
  return std::ranges::any_of(model.program.body.ops, is_mixture) ||
         std::ranges::any_of(model.program.output_stage.ops, is_mixture);
}

// Describes what the ranks' devices must have in common. Rank 0 plans for all of them with its own
// back end. In an MoE, each rank also routes by itself, from scores whose last bits differ between
// models of GPU.
std::string kind_of(const Place& last, const std::string& description, bool must_match_bits) {
  const std::string driver = last.device.substr(0, last.device.find(':'));
  return last.is_gpu() && must_match_bits ? fmt::format("{} ({})", driver, description) : driver;
}

}  // namespace

void take_lead(const ProcessGroup& group, const ModelSet& models,
               const std::optional<std::string>& baseline, Device& device) {
  backend::Transport& transport = group.transport();
  Message::of(Rpc::open, baseline.has_value(), baseline.value_or("")).send_to_others(transport);
  group.collectively([] {});
  const bool must_match_bits = std::ranges::any_of(models, has_experts);
  const std::string kind =
      kind_of(device.places({}).back(), device.backend().description(), must_match_bits);
  std::vector<Message> replies = Message().all_gather(transport);
  std::vector<Place> others;
  for (int rank = 1; rank < transport.ranks(); ++rank) {
    std::vector<Place> places = take_places(replies[rank]);
    const std::string other =
        kind_of(places.back(), replies[rank].next<std::string>(), must_match_bits);
    if (other != kind) {
      fail("The ranks need devices of one kind, but {} has {} and {} has {}. Set --device.",
           group.name(0), kind, group.name(rank), other);
    }
    for (Place& place : places) {
      place.rank = rank;
      others.push_back(std::move(place));
    }
  }
  const auto wrap = [&](std::unique_ptr<backend::Backend> own) {
    return std::make_unique<LeadingBackend>(std::move(own), group, models, device.pool());
  };
  device.lead(wrap, std::move(others), kTransportBytes);
}

}  // namespace plait::engine
