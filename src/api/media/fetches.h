// The images that one request names by URL. Reading the request only notes them, so that the thread
// that reads never waits for a host or a disk. It is read again once they have been fetched.
#pragma once
#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "api/media/rules.h"
#include "base/memory_ledger.h"
#include "base/units.h"
#include "plait/image.h"

namespace plait::api {

// These two are for all of a request's images together.
inline constexpr std::int64_t kMaxFetchedBytes = 64 * kMiB;
inline constexpr std::chrono::seconds kMaxFetchTime(30);

// Call Fetches::run(), and read the request again. Like ModelNotReady, it is not an Error.
class FetchesPending : public std::exception {
 public:
  const char* what() const noexcept override { return "The images are not fetched yet."; }
};

// One thread at a time may use it.
class Fetches {
 public:
  Fetches() = default;  // It allows nothing.
  Fetches(MediaRules rules, std::shared_ptr<MemoryLedger> ledger)
      : memory_(std::move(ledger), MemoryUse::queue), rules_(std::move(rules)) {}

  // Gives nothing until run() has fetched it. Throws as api/media/sources.h does.
  std::optional<Image> find(const std::string& url, const std::string& field);

  // Waits for all that find() has noted. Throws RequestError or MemoryShortage.
  void run(const std::function<bool()>& is_cancelled);

  // For a caller that may block: runs `action` again if it throws FetchesPending.
  template <class Action>
  auto once_fetched(const Action& action, const std::function<bool()>& is_cancelled = {}) {
    try {
      return action();
    } catch (const FetchesPending&) {
      run([&] { return is_cancelled && is_cancelled(); });
    }
    return action();
  }

 private:
  struct Entry {
    std::string url;
    std::optional<Image> image;
  };

  std::string fetch(const std::string& url, std::chrono::milliseconds time,
                    const std::function<bool()>& is_cancelled);

  MemoryCharge memory_;
  MediaRules rules_;
  std::map<std::string, Entry> entries_;  // By field.
  size_t fetched_bytes_ = 0;
};

}  // namespace plait::api
