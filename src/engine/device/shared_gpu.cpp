#include "engine/device/shared_gpu.h"

#include <mutex>
#include <utility>

#include "base/fair_mutex.h"
#include "base/overloaded.h"

namespace plait::engine {
namespace {

template <class Object>
class FreedInTurn : public Object {
 public:
  FreedInTurn(std::unique_ptr<Object> inner, FairMutex& turns)
      : inner_(std::move(inner)), turns_(turns) {}
  ~FreedInTurn() override {
    const std::lock_guard turn(turns_);
    inner_.reset();
  }
  FreedInTurn(const FreedInTurn&) = delete;
  FreedInTurn& operator=(const FreedInTurn&) = delete;

  const Object& inner() const { return *inner_; }

 private:
  std::unique_ptr<Object> inner_;
  FairMutex& turns_;
};

using SharedRecording = FreedInTurn<backend::gpu::Recording>;

class SharedBuffer final : public FreedInTurn<backend::gpu::Buffer> {
 public:
  using FreedInTurn::FreedInTurn;

  std::int64_t bytes() const override { return inner().bytes(); }
  std::byte* host() const override { return inner().host(); }
};

// A driver takes only its own buffers.
void unwrap_buffers(backend::gpu::Command& command) {
  const auto unwrap = [](backend::gpu::Range& range) {
    range.buffer = &static_cast<const SharedBuffer*>(range.buffer)->inner();
  };
  std::visit(Overloaded{[&](backend::gpu::Dispatch& dispatch) {
                          for (backend::gpu::Range& binding : dispatch.bindings) unwrap(binding);
                        },
                        [&](backend::gpu::Copy& copy) {
                          unwrap(copy.from);
                          unwrap(copy.to);
                        },
                        [&](backend::gpu::Fill& fill) { unwrap(fill.range); },
                        [](backend::gpu::Barrier& /*barrier*/) {}},
             command);
}

class SharedGpu final : public backend::gpu::Device {
 public:
  explicit SharedGpu(std::shared_ptr<backend::gpu::Device> inner) : inner_(std::move(inner)) {}

  const backend::gpu::DeviceInfo& info() const override { return inner_->info(); }

  std::unique_ptr<backend::gpu::Buffer> allocate(std::int64_t bytes, backend::gpu::Memory memory,
                                                 std::string_view purpose) override {
    const std::lock_guard turn(turns_);
    return std::make_unique<SharedBuffer>(inner_->allocate(bytes, memory, purpose), turns_);
  }

  std::unique_ptr<backend::gpu::Recording> record(
      std::span<const backend::gpu::Command> commands) override {
    std::vector<backend::gpu::Command> own(commands.begin(), commands.end());
    for (backend::gpu::Command& command : own) unwrap_buffers(command);
    const std::lock_guard turn(turns_);
    return std::make_unique<SharedRecording>(inner_->record(own), turns_);
  }

  void submit(const backend::gpu::Recording& recording) override {
    const std::lock_guard turn(turns_);
    inner_->submit(static_cast<const SharedRecording&>(recording).inner());
  }

  void wait() override {
    const std::lock_guard turn(turns_);
    inner_->wait();
  }

  void wait_for_all_but(int latest) override {
    const std::lock_guard turn(turns_);
    inner_->wait_for_all_but(latest);
  }

 private:
  std::shared_ptr<backend::gpu::Device> inner_;
  FairMutex turns_;
};

}  // namespace

std::shared_ptr<backend::gpu::Device> share_among_threads(
    std::shared_ptr<backend::gpu::Device> device) {
  return std::make_shared<SharedGpu>(std::move(device));
}

}  // namespace plait::engine
