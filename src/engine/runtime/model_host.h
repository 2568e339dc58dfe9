// What is behind a Runtime: one model that is always there, or several that come and go.
#pragma once
#include <exception>
#include <memory>

#include "engine/runtime/runtime.h"

namespace plait::engine {

struct LeaseState {
  virtual ~LeaseState() = default;

  std::string name;
};

// Runtime and Lease give the contracts.
class ModelHost {
 public:
  virtual ~ModelHost() = default;

  virtual std::shared_ptr<LeaseState> request(std::string_view name, LeaseOptions options) = 0;
  virtual void release(LeaseState& lease) = 0;
  virtual bool is_waiting(const LeaseState& lease) const = 0;
  virtual void wait(const LeaseState& lease) const = 0;
  virtual Engine& engine(const LeaseState& lease) const = 0;
  virtual Runner& runner(const LeaseState& lease) = 0;
  virtual ModelStatus status(const LeaseState& lease) const = 0;

  virtual std::optional<std::string> unload(std::string_view name) = 0;
  virtual std::vector<ModelStatus> statuses() const = 0;
  virtual std::vector<ModelStatus> catalog() const { return statuses(); }
  virtual bool is_on_demand() const { return false; }
  virtual Engine* lone_engine() const { return nullptr; }
  virtual std::string failure() const = 0;
  virtual void close() {}
  virtual void stop() = 0;

  std::shared_ptr<MemoryLedger> ledger;
  Runner::Sink sink;
};

}  // namespace plait::engine
