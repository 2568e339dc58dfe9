// What is behind plait_engine: an engine that any thread may close while others load or use it.
#pragma once
#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <string_view>

#include "api/service.h"
#include "capi/options_json.h"
#include "capi/ready_tags.h"
#include "capi/stepper.h"

namespace plait::capi {

// plait/plait.h gives the contracts. These throw where that gives a negative status.
class EngineHandle {
 public:
  ~EngineHandle() { close(); }

  void load(const Options& options);
  void close();

  std::string query(std::string_view path, std::string_view body);
  std::unique_ptr<api::Answer> request(std::string_view path, std::string_view body,
                                       std::uint64_t tag);
  ReadyTags& ready_tags() { return *ready_tags_; }

  void add_request(RequestId id, std::string_view body);
  void abort_request(RequestId id);
  std::optional<std::string> step();

 private:
  using Use = std::shared_lock<std::shared_mutex>;

  void check_open() const;
  [[nodiscard]] Use use();  // Keeps the engine loaded.
  // The first of these to be called rules out the other.
  api::Service& service();
  Stepper& stepper();

  const std::shared_ptr<ReadyTags> ready_tags_ = std::make_shared<ReadyTags>();
  std::atomic<bool> is_claimed_ = false;  // A load has begun and has not failed.
  std::atomic<bool> is_closed_ = false;

  std::shared_mutex lifetime_;  // It guards the lifetime of the members below.
  std::unique_ptr<engine::Runtime> runtime_;
  api::MediaRules media_;
  std::mutex choosing_;
  std::optional<api::Service> service_;
  std::optional<Stepper> stepper_;
};

}  // namespace plait::capi
