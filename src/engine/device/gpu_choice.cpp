#include "engine/device/gpu_choice.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <tuple>

#include "backend/gpu/driver_options.h"
#include "backend/gpu/gpu_backend.h"
#include "backend/self_check.h"
#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "base/platform.h"
#include "engine/device/gpu_verdict.h"
#include "formats/hub/settings.h"

namespace plait::engine {
namespace {

using backend::gpu::DeviceInfo;
using backend::gpu::DeviceKind;
using backend::gpu::Features;

// A card as one driver lists it. CUDA and Vulkan may both list the same card.
struct Listing {
  const Gpus::Driver* driver;
  int index;
  DeviceInfo info;
  std::optional<Verdict> verdict;  // Only `auto` has one.

  std::string name() const { return fmt::format("{}:{}", driver->name, index); }
  std::string title() const { return fmt::format("{} ({})", name(), info.name); }
};

using Card = std::vector<Listing>;

bool is_same_card(const Listing& one, const Listing& other) {
  return one.driver != other.driver && one.info.uuid == other.info.uuid &&
         one.info.uuid != decltype(one.info.uuid){};
}

class GpuChooser {
 public:
  GpuChooser(const GpuRequest& request, const Gpus& gpus, ThreadPool& pool)
      : request_(request), wanted_(request.device), gpus_(gpus), pool_(pool) {}

  std::optional<Gpu> choose() {
    if (is_auto() && !gpus_.may_be_present) {
      obstacles_.emplace_back("this machine has no GPU");
      return give_up();
    }
    for (const Gpus::Driver& driver : gpus_.drivers) list(driver);
    if (probes() && request_.local_rank.count > 1) keep_worthy_cards();
    const int ranks_on_it = put_in_order(request_.local_rank);
    for (Card& card : cards_) {
      for (Listing& listing : card) {
        if (probes() && !is_worthy(listing, ranks_on_it)) continue;
        auto opened = open(listing);
        if (!opened) continue;
        if (index().empty()) log::info("Using {}: {}.", listing.title(), reason_for(listing));
        return Gpu{listing.name(), listing.info, std::move(opened), ranks_on_it};
      }
    }
    return give_up();
  }

 private:
  bool is_auto() const { return wanted_ == "auto"; }
  // A browser guards against its driver itself, and has no place to keep a timing.
  bool probes() const { return !kIsWeb && is_auto(); }
  std::string_view kind() const { return wanted_.substr(0, wanted_.find(':')); }
  std::string_view index() const {
    return wanted_.substr(std::min(kind().size() + 1, wanted_.size()));
  }

  bool is_wanted(int number) const {
    int named = -1;
    std::from_chars(index().data(), index().data() + index().size(), named);
    return index().empty() || number == named;
  }

  void list(const Gpus::Driver& driver) {
    if (!is_auto() && driver.name != kind()) return;
    const backend::gpu::DeviceList found =
        probes() ? list_in_child(gpus_, driver) : driver.driver->list();
    if (found.devices.empty()) {
      obstacles_.push_back(fmt::format("{} has no device ({})", driver.name, found.problem));
      return;
    }
    std::vector<std::string> others;
    for (int number = 0; number < std::ssize(found.devices); ++number) {
      Listing listing{&driver, number, found.devices[number]};
      if (driver.name == "cuda") seen_by_cuda_.push_back(listing);
      if (is_wanted(number)) {
        consider(std::move(listing));
      } else {
        others.push_back(listing.title());
      }
    }
    if (others.size() == found.devices.size()) {
      obstacles_.push_back(fmt::format("there is only {}", fmt::join(others, " and ")));
    }
  }

  // Vulkan lists NVIDIA's cards whatever CUDA_VISIBLE_DEVICES says, and only CUDA can tell which
  // ones that names.
  bool is_hidden(const Listing& listing) const {
    const std::optional<std::string>& visible = gpus_.cuda_visible_devices;
    if (!visible || !listing.info.driver.starts_with("NVIDIA")) return false;
    if (seen_by_cuda_.empty()) return visible->empty() || visible->starts_with('-');
    return std::ranges::none_of(
        seen_by_cuda_, [&](const Listing& seen) { return seen.info.uuid == listing.info.uuid; });
  }

  void consider(Listing listing) {
    if (!listing.info.problem.empty()) {
      obstacles_.push_back(fmt::format("{} is unfit: {}", listing.title(), listing.info.problem));
    } else if (is_auto() && listing.info.kind == DeviceKind::software) {
      obstacles_.push_back(listing.title() + " is a software driver");
    } else if (is_auto() && is_hidden(listing)) {
      obstacles_.push_back(listing.title() + " is hidden by CUDA_VISIBLE_DEVICES");
    } else {
      const auto card = std::ranges::find_if(
          cards_, [&](const Card& known) { return is_same_card(known[0], listing); });
      (card == cards_.end() ? cards_.emplace_back() : *card).push_back(std::move(listing));
    }
  }

  // Ranks that share a card share its speed, while each has threads of its own.
  bool is_worthy(Listing& listing, int ranks_on_it) {
    if (!listing.verdict) {
      listing.verdict = judge_gpu(gpus_, *listing.driver, listing.index, listing.info,
                                  {pool_.threads(), std::string(request_.cpu_kernels)});
    }
    const Verdict& verdict = *listing.verdict;
    const double speedup = verdict.speedup / ranks_on_it;
    if (speedup > (request_.must_beat_cpu ? 1 : 0)) return true;
    has_failed_ |= speedup == 0;
    obstacles_.push_back(
        speedup == 0
            ? fmt::format("{} failed its self-check ({})", listing.title(), verdict.fault)
            : fmt::format("{} has {:.2f} times the CPU's speed", listing.title(), speedup));
    if (!verdict.file.empty()) {
      obstacles_.back() += fmt::format(" (delete {} to try it again)", verdict.file.string());
    }
    return false;
  }

  // Ranks take the cards in turn, so each must first know which ones the others will pass over.
  void keep_worthy_cards() {
    for (Card& card : cards_) {
      while (!card.empty() && !is_worthy(card[0], 1)) card.erase(card.begin());
    }
    std::erase_if(cards_, [](const Card& card) { return card.empty(); });
  }

  // Sorts the cards, best first, and then rotates this rank's own to the front. Returns how many
  // ranks take that card.
  int put_in_order(LocalRank local_rank) {
    if (cards_.empty()) return 1;
    // Free memory changes while ranks start, and all of them must come to one order.
    std::ranges::stable_sort(cards_, {}, [&](const Card& card) {
      const DeviceInfo& info = card[0].info;
      return std::tuple(info.kind, -(local_rank.count > 1 ? info.total_bytes : info.free_bytes));
    });
    const auto equals = static_cast<int>(std::ranges::count_if(
        cards_, [&](const Card& card) { return card[0].info.kind == cards_[0][0].info.kind; }));
    const int own = local_rank.index % equals;
    std::rotate(cards_.begin(), cards_.begin() + own, cards_.begin() + equals);
    return ceil_div(local_rank.count - own, equals);
  }

  // Steps down one level of features at a time, and returns null if no kernels work on the GPU.
  // Each try opens it anew, since a failure may have lost the device.
  std::unique_ptr<backend::Backend> open(Listing& listing) {
    std::string fault = listing.verdict ? listing.verdict->fault : "";
    const Features best = listing.verdict ? listing.verdict->features : listing.info.features;
    for (auto level = static_cast<int>(best); level >= 0; --level) {
      const auto features = static_cast<Features>(level);
      try {
        auto device = listing.driver->driver->open(listing.index, features);
        if (device->info().features > features) break;        // CUDA has no lower level.
        listing.info.free_bytes = device->info().free_bytes;  // A listing may only estimate it.
        auto opened = gpus_.make_backend(std::move(device), pool_);
        // Software takes many seconds to compile the check, and is used only on request.
        const auto found = listing.info.kind == DeviceKind::software
                               ? std::nullopt
                               : backend::find_gpu_fault(*opened);
        if (!found) {
          if (!fault.empty()) warn_of_slower_kernels(listing, features, fault);
          return opened;
        }
        fault = *found;
      } catch (const Error& error) {
        fault = error.what();
        if (fault.ends_with('.')) fault.pop_back();
      }
    }
    obstacles_.push_back(fmt::format("{} failed its self-check ({})", listing.title(), fault));
    has_failed_ = true;
    return nullptr;
  }

  static void warn_of_slower_kernels(const Listing& listing, Features features,
                                     std::string_view fault) {
    log::warning(
        "The best kernels failed their self-check on {} ({}), so slower ones are used: {}. Please "
        "report this, with your driver: {}.",
        listing.title(), fault, backend::gpu::name_of(features), listing.info.driver);
  }

  std::string reason_for(const Listing& listing) const {
    if (listing.info.kind == DeviceKind::software) return "a software driver, for want of a GPU";
    if (listing.verdict && !has_failed_) {
      return fmt::format("the {} GPU, with {:.1f} times the CPU's speed",
                         cards_.size() == 1 ? "only" : "best", listing.verdict->speedup);
    }
    if (has_failed_) {
      return fmt::format("it passed its self-check, but {}", fmt::join(obstacles_, "; "));
    }
    return fmt::format("the {} GPU, and it passed its self-check",
                       cards_.size() == 1 ? "only" : "best");
  }

  std::nullopt_t give_up() const {
    const std::string why = fmt::format("{}", fmt::join(obstacles_, "; "));
    if (!is_auto() && kIsWeb) {
      fail("Cannot use the device {}: {}. Choose \"cpu\", or leave the device out.", wanted_, why);
    }
    if (!is_auto()) {
      fail("Cannot use --device {}: {}. Choose one that `plait devices` lists, or --device cpu.",
           wanted_, why);
    }
    log::write(has_failed_ || kIsWeb ? log::Level::warning : log::Level::info,
               fmt::format("Using the CPU: {}.", why));
    return std::nullopt;
  }

  const GpuRequest& request_;
  std::string_view wanted_;
  const Gpus& gpus_;
  ThreadPool& pool_;
  std::vector<Listing> seen_by_cuda_;
  std::vector<Card> cards_;
  std::vector<std::string> obstacles_;
  bool has_failed_ = false;
};

}  // namespace

std::optional<std::string> cuda_visible_devices() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Gpus system_gpus() {
  if constexpr (kIsWeb) {
    return {{{"webgpu", backend::gpu::make_webgpu_driver({})}}, backend::make_gpu_backend};
  }
  const auto cache = formats::hub::plait_cache();
  return {
      {{"cuda", backend::gpu::make_cuda_driver()}, {"vulkan", backend::gpu::make_vulkan_driver()}},
      backend::make_gpu_backend,
      may_have_gpu(),
      cuda_visible_devices(),
      [](backend::Backend& timed) { return backend::time_matmuls(timed); },
      gpu_probe_command(),
      cache ? *cache / "gpus" : std::filesystem::path()};
}

std::optional<Gpu> choose_gpu(const GpuRequest& request, const Gpus& gpus, ThreadPool& pool) {
  return GpuChooser(request, gpus, pool).choose();
}

}  // namespace plait::engine
