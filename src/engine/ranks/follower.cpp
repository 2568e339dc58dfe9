#include "engine/ranks/follower.h"

#include <map>

#include "backend/ranks/shard_backend.h"
#include "base/log.h"
#include "engine/load/model_set.h"
#include "engine/load/mtp_head.h"
#include "engine/load/weights.h"
#include "engine/ranks/rpc.h"
#include "engine/ranks/same_files.h"

namespace plait::engine {
namespace {

// Each method is the other half of one in leader.cpp.
class Follower {
 public:
  explicit Follower(const ProcessGroup& group) : group_(group), transport_(group.transport()) {}

  void run() {
    while (true) {
      rpc_.receive_from(0, transport_);
      const auto kind = rpc_.next<Rpc>();
      if (kind == Rpc::stop) return;
      if (kind == Rpc::submit || kind == Rpc::pick || kind == Rpc::save || kind == Rpc::restore) {
        step(kind);
      } else {
        prepare(kind);
      }
    }
  }

 private:
  struct Session {
    explicit Session(const ProcessGroup& group)
        : device(group.config(), BackendFactory(), group.local_rank()) {}

    Device device;
    ModelSet models;
    bool keeps_a_copy = false;  // It keeps the served model's converted weights on disk.
    std::map<ModelRole, std::shared_ptr<const backend::Weights>> weights;
    std::map<ModelRole, std::unique_ptr<backend::Executor>> executors;
  };

  void step(Rpc kind) {
    try {
      backend::Executor& executor = *session_->executors.at(rpc_.next<ModelRole>());
      if (kind == Rpc::pick) {
        rpc_.take(rows_);
        return executor.pick(rows_);
      }
      if (kind != Rpc::submit) return move_pages(executor, kind == Rpc::save);
      executor.submit(batch_.receive(rpc_, transport_));
      executor.wait();
    } catch (const std::exception& fault) {
      transport_.abandon(fault.what());
      throw;
    }
  }

  void move_pages(backend::Executor& executor, bool is_saving) {
    const auto kind = rpc_.next<backend::PageKind>();
    std::vector<std::byte> bytes(executor.saved_bytes(kind));
    for (const PageId id : rpc_.next<std::vector<PageId>>()) {
      const backend::SavedPage page{id, bytes.data()};
      if (is_saving) executor.save(kind, {&page, 1});
      pass_bytes(transport_, 0, bytes, is_saving);
      if (!is_saving) executor.restore(kind, {&page, 1});
    }
  }

  // Rank 0 hears of any fault here, and reports it. After a loss, receiving the next RPC throws.
  void prepare(Rpc kind) {
    try {
      if (kind == Rpc::open) open();
      if (kind == Rpc::measure) measure();
      if (kind == Rpc::load) load();
      if (kind == Rpc::bind) bind();
      if (kind == Rpc::close) session_.reset();
    } catch (const std::exception& fault) {
      log::debug("{}", fault.what());
    }
  }

  void open() {
    const EngineConfig& config = group_.config();
    const bool is_scoring = rpc_.next<bool>();
    const auto baseline = rpc_.next<std::string>();
    Message reply;
    group_.collectively([&] {
      Session& session = session_.emplace(group_);
      session.models =
          is_scoring ? read_scored_models(config, baseline) : read_models(config, Purpose::run);
      session.keeps_a_copy = !is_scoring && !session.models.served().embedding;
      put_places(reply, session.device.places(group_.budget()));
      reply.put(session.device.backend().description());
      const auto wrap = [&](std::unique_ptr<backend::Backend> own) {
        return std::make_unique<backend::ShardBackend>(std::move(own), transport_,
                                                       session.device.pool());
      };
      session.device.lead(wrap, {});
    });
    reply.all_gather(transport_);
  }

  void measure() {
    backend::Roofline own;
    group_.collectively(
        [&] { own = session_->device.backend().measure_roofline(group_.budget().bytes / 2); });
    Message::of(own).all_gather(transport_);
  }

  ModelSpec& model_as(ModelRole role) {
    if (ModelSpec* model = session_->models.find(role)) return *model;
    fail("Rank 0 has more models. Give all ranks its --additional-models and --embedding-model.");
  }

  void load() {
    const auto role = rpc_.next<ModelRole>();
    Device& device = session_->device;
    // Rank 0's plan decides whether the model's own head drafts.
    const bool has_mtp_head = rpc_.next<bool>();
    group_.collectively([&] {
      if (has_mtp_head && !session_->models.find(ModelRole::drafter))
        add_mtp_head(session_->models);
      model_as(role);
    });
    const ModelSpec& model = model_as(role);
    const bool is_served = &model == &session_->models.served();
    check_same_model(group_, model, is_served ? group_.config().lora : "", device.pool());
    group_.collectively([&] {
      const bool is_own_head = model.head_kind == models::DraftHeadKind::mtp;
      const Keep keep =
          (is_served || is_own_head) && session_->keeps_a_copy ? Keep::always : Keep::calibrated;
      const Lender lender = is_own_head ? session_->weights.at(ModelRole::generator) : nullptr;
      session_->weights[role] = load_and_keep_weights(model, device, keep, lender);
    });
  }

  void bind() {
    const auto role = rpc_.next<ModelRole>();
    const auto owner = rpc_.next<ModelRole>();
    const auto capacity = rpc_.next<backend::Capacity>();
    group_.collectively([&] {
      // A model that borrows weights has the same program as their owner.
      const program::Program& program = model_as(owner).program;
      session_->executors[role] =
          session_->device.backend().bind(program, session_->weights.at(owner), capacity);
    });
    saved_sizes(*session_->executors[role]).all_gather(transport_);
  }

  const ProcessGroup& group_;
  backend::Transport& transport_;
  std::optional<Session> session_;
  Message rpc_;
  ReceivedBatch batch_;
  std::vector<int> rows_;
};

}  // namespace

void follow(const ProcessGroup& group) { Follower(group).run(); }

}  // namespace plait::engine
