#include "backend/gpu/driver_options.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/process.h"

namespace plait::backend::gpu {
namespace {

constexpr std::array<std::string_view, 5> kFeatureNames = {"baseline", "subgroups", "integer_dot",
                                                           "matrix_units", "native"};

struct Variable {
  explicit Variable(const char* its_name)
      : name(its_name), value(environment_variable(its_name).value_or("")) {}

  explicit operator bool() const { return !value.empty(); }

  void require(bool is_valid, std::string_view wanted) const {
    if (!is_valid) fail<UsageError>("{} must be {}, not '{}'.", name, wanted, value);
  }

  int number() const {  // Returns -1 if it is no number.
    int parsed = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), parsed);
    return error == std::errc() && end == value.data() + value.size() ? parsed : -1;
  }

  const char* name;
  std::string value;
};

}  // namespace

DriverOptions DriverOptions::from_environment() {
  DriverOptions options;
  if (const Variable features("PLAIT_GPU_FEATURES"); features) {
    const auto named = std::ranges::find(kFeatureNames, features.value);
    features.require(named != kFeatureNames.end(),
                     "baseline, subgroups, integer_dot, matrix_units or native");
    options.max_features = static_cast<Features>(named - kFeatureNames.begin());
  }
  if (const Variable limit("PLAIT_GPU_MAX_BUFFER"); limit) {
    const std::int64_t bytes = parse_bytes(limit.value).value_or(0);
    limit.require(bytes >= 4 * kKiB, "a size of at least 4KiB");
    options.max_buffer_bytes = std::min(options.max_buffer_bytes, bytes);
  }
  if (const Variable seconds("PLAIT_GPU_TIMEOUT"); seconds) {
    seconds.require(seconds.number() > 0, "a whole number of seconds");
    options.patience = std::chrono::seconds(seconds.number());
  }
  if (const Variable size("PLAIT_VULKAN_SUBGROUP"); size) {
    options.subgroup_size = size.number();
    size.require(options.subgroup_size >= 4 && options.subgroup_size <= kGroupThreads &&
                     std::has_single_bit(static_cast<unsigned>(options.subgroup_size)),
                 "a power of two from 4 to 128");
  }
  if (const Variable validate("PLAIT_VULKAN_VALIDATE"); validate) {
    validate.require(validate.number() >= 0 && validate.number() <= 2, "0, 1 or 2");
    options.validate = validate.number() >= 1;
    options.validate_accesses = validate.number() == 2;
  }
  if (const Variable caches("XDG_CACHE_HOME"); caches) {
    options.cache_folder = std::filesystem::path(caches.value) / "plait/pipelines";
  } else if (const std::string home = expand_path("~"); home != ".") {
    options.cache_folder = std::filesystem::path(home) / ".cache/plait/pipelines";
  }
  return options;
}

// A large model's longest step can take a minute on an integrated GPU.
std::chrono::milliseconds DriverOptions::patience_for(DeviceKind kind) const {
  return patience.value_or(std::chrono::minutes(kind == DeviceKind::software ? 60 : 5));
}

std::string_view name_of(Features features) { return kFeatureNames[static_cast<size_t>(features)]; }

std::unique_ptr<Driver> make_vulkan_driver() {
  return make_vulkan_driver(DriverOptions::from_environment());
}

std::unique_ptr<Driver> make_cuda_driver() {
  return make_cuda_driver(DriverOptions::from_environment());
}

}  // namespace plait::backend::gpu
