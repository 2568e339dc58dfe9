// Rotary position embedding (Su and others, 2021) turns each pair of a head's dimensions by the
// position times that pair's frequency.
//
// The steps and their roundings are torch's, in float32. A frequency that is off in its last bit
// turns the angle by a visible amount once the position is in the thousands.
#include "models/blocks/rope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/math.h"
#include "models/blocks/block.h"

namespace plait::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr Config::Range kThetaRange{2, 1e15};
constexpr Config::Range kFactorRange{1, 1e6};
constexpr Config::Range kTurnsRange{1e-3, 1e6};
constexpr Config::Range kMagnitudeRange{0, 100};
constexpr Config::Range kStretchRange{0.25, 1e6};  // Below this, sine_cosine loses accuracy.
constexpr Config::Range kFractionRange{0, 1};

float rounded(double value) { return static_cast<float>(value); }

// Returns the positions per radian for each pair of dimensions.
std::vector<float> periods(double theta, int dimensions) {
  std::vector<float> result;
  for (int dimension = 0; dimension < dimensions; dimension += 2) {
    result.push_back(rounded(math::pow(rounded(theta), rounded(dimension) / rounded(dimensions))));
  }
  return result;
}

// Llama 3.1's scaling divides the frequencies whose wavelength is long for the original context,
// keeps the high ones, and interpolates between.
void scale_as_llama3(const Config& scaling, int original_context, program::Rope& rope) {
  const float factor = rounded(scaling.number("factor", kFactorRange));
  const double low = scaling.number("low_freq_factor", kTurnsRange);
  const double high = scaling.number("high_freq_factor", {low, kTurnsRange.max});
  for (float& frequency : rope.frequencies) {
    const float wavelength = 1 / frequency * rounded(kTurn);
    if (wavelength > rounded(original_context / low)) {
      frequency /= factor;
    } else if (wavelength > rounded(original_context / high)) {
      const float turns = 1 / wavelength * rounded(original_context);
      const float kept = (turns - rounded(low)) / rounded(high - low);
      frequency = (1 - kept) * frequency / factor + kept * frequency;
    }
  }
}

// GGUF files hold what that scaling comes to: a divisor for each frequency.
void divide(const Config& scaling, program::Rope& rope) {
  const std::vector<double> divisors = scaling.numbers("divisors", {0.25, kFactorRange.max});
  if (divisors.size() != rope.frequencies.size()) {
    scaling.refuse("divisors", fmt::format("has {} numbers for {} frequencies", divisors.size(),
                                           rope.frequencies.size()));
  }
  for (size_t pair = 0; pair < divisors.size(); ++pair) {
    rope.frequencies[pair] /= rounded(divisors[pair]);
  }
}

double yarn_boost(double factor, double mscale) { return 0.1 * mscale * math::log(factor) + 1; }

float yarn_magnitude(const Config& scaling, double factor) {
  const auto boost = [&](double mscale) { return yarn_boost(factor, mscale); };
  const double own = scaling.number("mscale", kMagnitudeRange, 0);
  const double shared = scaling.number("mscale_all_dim", kMagnitudeRange, 0);
  const double usual = own > 0 && shared > 0 ? boost(own) / boost(shared) : boost(1);
  return rounded(scaling.number("attention_factor", kMagnitudeRange, usual));
}

// YaRN (Peng and others, 2023) interpolates along the dimensions instead, and scales queries and
// keys up to keep attention sharp.
program::Rope yarn(const Config& scaling, double theta, int dimensions, int original_context,
                   double factor) {
  const auto pair_that_turns = [&](std::string_view key, double usual) {
    const double turns = scaling.number(key, kTurnsRange, usual);
    return dimensions * math::log(original_context / (turns * kTurn)) / (2 * math::log(theta));
  };
  double first = std::max(pair_that_turns("beta_fast", 32), 0.0);
  double last = std::min(pair_that_turns("beta_slow", 1), dimensions - 1.0);
  if (scaling.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  if (first == last) last += 0.001;

  program::Rope rope{.magnitude = yarn_magnitude(scaling, factor)};
  for (const float period : periods(theta, dimensions)) {
    const auto pair = static_cast<float>(rope.frequencies.size());
    const float kept = 1 - std::clamp((pair - rounded(first)) / rounded(last - first), 0.0F, 1.0F);
    rope.frequencies.push_back(1 / (rounded(factor) * period) * (1 - kept) + 1 / period * kept);
  }
  return rope;
}

// LongRoPE slows each pair by a factor of its own, from one list within the original context and
// from another past it. The scheduler recomputes a sequence when it passes from one to the other.
program::Rope longrope(const Config& scaling, double theta, int dimensions, int original_context,
                       int stated_context) {
  for (const char* key : {"short_mscale", "long_mscale"}) {
    if (scaling.has(key)) scaling.unsupported(key, "null");
  }
  const auto stretched = [&](std::string_view key) {
    const std::vector<double> factors = scaling.numbers(key, kStretchRange);
    std::vector<float> result = periods(theta, dimensions);
    if (factors.size() != result.size()) {
      scaling.refuse(key, fmt::format("lists {} numbers, but {} pairs of dimensions rotate",
                                      factors.size(), result.size()));
    }
    for (size_t pair = 0; pair < result.size(); ++pair) {
      result[pair] = 1 / (rounded(factors[pair]) * result[pair]);
    }
    return result;
  };
  const double factor = scaling.number("factor", kFactorRange,
                                       std::max(1.0, 1.0 * stated_context / original_context));
  const double usual = std::sqrt(1 + math::log(factor) / math::log(std::max(original_context, 2)));
  const float magnitude = rounded(scaling.number("attention_factor", kMagnitudeRange, usual));
  if (stated_context <= original_context) return {stretched("short_factor"), magnitude};
  return {stretched("short_factor"), magnitude, original_context, stretched("long_factor")};
}

// A fraction of the pairs turn as they would if all did, and the rest stand still.
void keep_proportion(const Config& config, const Config& scaling, program::Rope& rope) {
  const double fraction = scaling.number(kRotaryFraction, kFractionRange,
                                         config.number(kRotaryFraction, kFractionRange, 1));
  const float factor = rounded(scaling.number("factor", kFactorRange, 1));
  const auto turning = static_cast<size_t>(fraction * static_cast<double>(rope.frequencies.size()));
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    rope.frequencies[pair] = pair < turning ? rope.frequencies[pair] / factor : 0;
  }
}

struct Scaling {
  std::optional<Config> settings;
  bool is_per_layer_type = false;
};

Scaling find_scaling(const Config& config, std::string_view layer_type,
                     const RopeDialect& dialect) {
  std::optional<Config> section = config.section("rope_scaling");
  if (!section) section = config.section("rope_parameters");
  if (section && (section->has(kFullLayer) || section->has(kSlidingLayer))) {
    return {section->section(layer_type), true};
  }
  return {dialect.takes_flat_scaling ? section : std::nullopt};
}

std::string_view type_key_of(const Config& scaling) {
  return scaling.has("type") && !scaling.has("rope_type") ? "type" : "rope_type";
}

std::string read_type(const std::optional<Config>& scaling) {
  if (!scaling) return "default";
  const std::string_view key = type_key_of(*scaling);
  return scaling->has("factor") ? scaling->text(key) : scaling->text(key, "default");
}

// Returns how many of a head's dimensions rotate.
int read_dimensions(const Config& config, const std::optional<Config>& scaling, int head_size,
                    const RopeDialect& dialect) {
  if (!dialect.count_key.empty()) {
    const int count = config.integer(dialect.count_key, {0, 1.0 * head_size}, head_size);
    if (count % 2 != 0) config.refuse(dialect.count_key, "is odd, but RoPE needs pairs");
    return count;
  }
  const bool in_scaling = scaling && scaling->has(kRotaryFraction);
  const Config& source = in_scaling ? *scaling : config;
  const std::string_view key =
      in_scaling || dialect.fraction_key.empty() ? kRotaryFraction : dialect.fraction_key;
  double fraction = source.number(key, kFractionRange, 1);
  if (dialect.ignores_fraction || read_type(scaling) == "proportional") fraction = 1;
  if (fraction != 1 && dialect.fraction_key.empty()) {
    // In such a family, transformers ignores the key for plain RoPE and fails with a scaling.
    if (read_type(scaling) != "default") source.unsupported(key, "1");
    fraction = 1;
  }
  const auto dimensions = static_cast<int>(head_size * fraction);
  if (dimensions % 2 == 0) return dimensions;
  if (fraction == 1) {
    config.refuse("head_dim", fmt::format("comes to {}, but RoPE needs an even number", head_size));
  }
  source.refuse(key, fmt::format("comes to {} of {} dimensions, but RoPE needs an even number",
                                 dimensions, head_size));
}

Positions read_frequencies(const Config& config, const Scaling& found, int head_size,
                           int stated_context, const RopeDialect& dialect) {
  const auto& [scaling, is_per_layer_type] = found;
  const int dimensions = read_dimensions(config, scaling, head_size, dialect);
  double theta = config.number(dialect.theta_key, kThetaRange, 10000);
  if (scaling) theta = scaling->number("rope_theta", kThetaRange, theta);

  Positions result{.context = stated_context};
  result.rope.frequencies = plain_frequencies(theta, dimensions);
  if (!scaling) return result;

  const std::string type = read_type(scaling);
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  int original_context = scaling->integer(kOriginal, kContextRange, stated_context);
  if (!is_per_layer_type)
    original_context = config.integer(kOriginal, kContextRange, original_context);

  if (type == "divided") {
    divide(*scaling, result.rope);
  } else if (type == "linear") {
    const float factor = rounded(scaling->number("factor", kFactorRange));
    for (float& frequency : result.rope.frequencies) frequency /= factor;
  } else if (type == "proportional") {
    keep_proportion(config, *scaling, result.rope);
  } else if (type == "llama3") {
    scale_as_llama3(*scaling, original_context, result.rope);
  } else if (type == "longrope" || type == "su" ||
             (type == "yarn" && dialect.yarn_means_longrope && scaling->has("long_factor"))) {
    result.rope = longrope(*scaling, theta, dimensions, original_context, stated_context);
  } else if (type == "yarn") {
    // transformers overlooks this key in the section of a layer type, so its meaning is in doubt.
    if (is_per_layer_type && !scaling->flag("truncate", true))
      scaling->unsupported("truncate", "true");
    const double factor =
        scaling->number("factor", kFactorRange, 1.0 * stated_context / original_context);
    result.rope = yarn(*scaling, theta, dimensions, original_context, factor);
    // Qwen's instructions for long texts add YaRN and leave max_position_embeddings as it is.
    const double reach = std::min(factor * original_context, kContextRange.max);
    if (stated_context == original_context) result.context = static_cast<int>(reach);
  } else if (type != "default" && type != "dynamic" && !(type == "mrope" && dialect.mrope)) {
    // Dynamic scaling changes nothing within the stated context. Past it, a token's logits would
    // depend on the length of the text so far, so the context ends there.
    scaling->unsupported(type_key_of(*scaling),
                         "default, linear, llama3, yarn, longrope, proportional and dynamic");
  }
  return result;
}

std::vector<int> read_axes(const Config& config, const std::optional<Config>& scaling,
                           const Mrope& mrope, int pairs) {
  constexpr std::string_view kKey = "mrope_section";
  constexpr int kAxes = program::Rope::kAxes;
  const Config& source = scaling ? *scaling : config;
  std::vector<int> sections;
  if (scaling) sections = scaling->integers(kKey, {0, kHeadSizeRange.max});
  if (sections.empty()) sections.assign(mrope.usual_sections.begin(), mrope.usual_sections.end());
  std::vector<int> axes;
  if (mrope.is_interleaved) {
    if (std::ssize(sections) < kAxes) source.refuse(kKey, "must have a number for each of 3 axes");
    for (int pair = 0; pair < pairs; ++pair) {
      axes.push_back(pair / kAxes < sections[pair % kAxes] ? pair % kAxes : 0);
    }
    return axes;
  }
  const auto sum = std::reduce(sections.begin(), sections.end(), std::int64_t{0});
  if (sum != pairs) {
    source.refuse(kKey,
                  fmt::format("adds up to {}, but {} pairs of dimensions rotate", sum, pairs));
  }
  for (int at = 0; at < std::ssize(sections); ++at)
    axes.insert(axes.end(), sections[at], at % kAxes);
  return axes;
}

}  // namespace

std::vector<float> plain_frequencies(double theta, int dimensions) {
  std::vector<float> frequencies = periods(theta, dimensions);
  for (float& each : frequencies) each = 1 / each;
  return frequencies;
}

Positions read_rope(const Config& config, std::string_view layer_type, int head_size,
                    int stated_context, const RopeDialect& dialect) {
  const Scaling scaling = find_scaling(config, layer_type, dialect);
  Positions result = read_frequencies(config, scaling, head_size, stated_context, dialect);
  program::Rope& rope = result.rope;
  rope.interleaved = dialect.interleaved;
  const auto pairs = static_cast<int>(rope.frequencies.size());
  if (dialect.mrope) rope.axes = read_axes(config, scaling.settings, *dialect.mrope, pairs);
  return result;
}

float read_yarn_score_factor(const Config& config) {
  const std::optional<Config> scaling = find_scaling(config, kFullLayer, {}).settings;
  if (!scaling || read_type(scaling) == "default") return 1;
  const double mscale = scaling->number("mscale_all_dim", kMagnitudeRange, 0);
  const double boost = mscale > 0 ? yarn_boost(scaling->number("factor", kFactorRange), mscale) : 1;
  return rounded(boost * boost);
}

program::Rope::QueryGrowth read_query_growth(const Config& config) {
  const std::optional<Config> scaling = find_scaling(config, kFullLayer, {}).settings;
  const double beta = scaling ? scaling->number("llama_4_scaling_beta", kMagnitudeRange, 0) : 0;
  if (beta == 0) return {};
  return {rounded(beta), scaling->integer("original_max_position_embeddings", kContextRange)};
}

}  // namespace plait::models
