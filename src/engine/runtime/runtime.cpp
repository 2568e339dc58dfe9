#include "engine/runtime/runtime.h"

#include <mutex>
#include <utility>

#include "engine/core.h"
#include "engine/plan/request_memory.h"
#include "engine/runtime/model_options.h"
#include "engine/runtime/several_models.h"

namespace plait::engine {
namespace {

class LoneModel final : public ModelHost {
 public:
  LoneModel(std::unique_ptr<Engine> owned, Engine& engine, std::string name,
            std::shared_ptr<MemoryLedger> requests)
      : owned_(std::move(owned)), engine_(engine) {
    Core& core = Core::of(engine);
    const auto add = [&](std::string title, const ModelSpec& model) {
      statuses_.push_back({.name = std::move(title),
                           .created = std::time(nullptr),
                           .facts = facts_of(model, engine.memory_plan(), &core.processor()),
                           .is_loaded = true,
                           .loads = 1});
    };
    add(std::move(name), core.models().served());
    statuses_.front().adapters = core.adapter_names();
    const ModelSpec* embedder = core.models().find(ModelRole::embedder);
    if (embedder != nullptr && embedder != &core.models().served()) {
      add(embedder->files.name(), *embedder);
    }
    ledger = std::move(requests);
    ledger->set_capacity(static_cast<size_t>(core.request_bytes()));
    core.share_ledger(ledger);
  }

  std::shared_ptr<LeaseState> request(std::string_view name, LeaseOptions /*options*/) override {
    auto lease = std::make_shared<LoneLease>();
    lease->name = statuses_.front().name;
    lease->is_for_last = is_name_of(name, statuses_.back().name);
    return lease;
  }
  void release(LeaseState& /*lease*/) override {}
  bool is_waiting(const LeaseState& /*lease*/) const override { return false; }
  void wait(const LeaseState& /*lease*/) const override {}
  Engine& engine(const LeaseState& /*lease*/) const override { return engine_; }

  Runner& runner(const LeaseState& /*lease*/) override {
    const std::lock_guard lock(mutex_);
    return runner_ ? *runner_ : runner_.emplace(engine_, sink);
  }

  ModelStatus status(const LeaseState& lease) const override {
    return static_cast<const LoneLease&>(lease).is_for_last ? statuses_.back() : statuses_.front();
  }

  std::optional<std::string> unload(std::string_view /*name*/) override { return std::nullopt; }

  std::vector<ModelStatus> statuses() const override {
    std::vector<ModelStatus> now = statuses_;
    now.front().stats = engine_.stats();
    return now;
  }

  Engine* lone_engine() const override { return &engine_; }
  std::string failure() const override { return engine_.failure(); }

  void stop() override {
    const std::lock_guard lock(mutex_);
    runner_.reset();
  }

 private:
  struct LoneLease : LeaseState {
    bool is_for_last = false;
  };

  const std::unique_ptr<Engine> owned_;  // It may be null.
  Engine& engine_;
  std::vector<ModelStatus> statuses_;
  std::mutex mutex_;
  std::optional<Runner> runner_;
};

std::shared_ptr<MemoryLedger> new_ledger() {
  return std::make_shared<MemoryLedger>(kMinRequestBytes);
}

}  // namespace

bool is_name_of(std::string_view asked, std::string_view model) {
  constexpr std::string_view kTag = ":latest";
  if (asked == model) return true;
  if (asked.ends_with(kTag)) asked.remove_suffix(kTag.size());
  return asked == model || (model.ends_with('/') && asked == model.substr(0, model.size() - 1));
}

Lease::~Lease() { host_.release(*state_); }
const std::string& Lease::name() const { return state_->name; }
bool Lease::is_waiting() const { return host_.is_waiting(*state_); }
void Lease::wait() const { host_.wait(*state_); }
Engine& Lease::engine() const { return host_.engine(*state_); }
Runner& Lease::runner() const { return host_.runner(*state_); }
ModelStatus Lease::status() const { return host_.status(*state_); }

Runtime::Runtime(const RuntimeConfig& config, std::shared_ptr<MemoryLedger> ledger) {
  if (!ledger) ledger = new_ledger();
  std::vector<ModelOptions> named = named_models(config);
  if (!has_one_model(config)) {
    host_ = std::make_unique<SeveralModels>(config, std::move(named), std::move(ledger));
    return;
  }
  auto owned = std::make_unique<Engine>(named[0].config());
  Engine& engine = *owned;
  host_ = std::make_unique<LoneModel>(std::move(owned), engine, named[0].name, std::move(ledger));
}

Runtime::Runtime(Engine& engine, std::string name)
    : host_(std::make_unique<LoneModel>(nullptr, engine, std::move(name), new_ledger())) {}

Runtime::~Runtime() { host_->stop(); }

std::unique_ptr<Lease> Runtime::request(std::string_view name, LeaseOptions options) {
  return std::make_unique<Lease>(*host_, host_->request(name, std::move(options)));
}

std::optional<std::string> Runtime::unload(std::string_view name) { return host_->unload(name); }
std::vector<ModelStatus> Runtime::statuses() const { return host_->statuses(); }
std::vector<ModelStatus> Runtime::catalog() const { return with_adapters(host_->catalog()); }
bool Runtime::is_on_demand() const { return host_->is_on_demand(); }
Engine* Runtime::lone_engine() const { return host_->lone_engine(); }
const std::shared_ptr<MemoryLedger>& Runtime::ledger() const { return host_->ledger; }
std::string Runtime::failure() const { return host_->failure(); }
void Runtime::set_sink(Runner::Sink sink) { host_->sink = std::move(sink); }
void Runtime::close() { host_->close(); }
void Runtime::stop() { host_->stop(); }

}  // namespace plait::engine
