#include "cli/request_fields.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace plait::cli {
namespace {

constexpr std::array<std::string_view, 11> kSettings = {
    "temperature",       "top_p",      "top_k", "min_p", "repetition_penalty", "presence_penalty",
    "frequency_penalty", "max_tokens", "seed",  "stop",  "enable_thinking"};

Json::json_pointer place_of(std::string_view setting) {
  return Json::json_pointer(
      fmt::format("{}/{}", setting == "enable_thinking" ? "/chat_template_kwargs" : "", setting));
}

Json parse_setting(std::string_view name, std::string_view text) {
  if (text.empty()) return nullptr;
  if (name == "stop") return split_list(text, ',');
  const bool is_switch = name == "enable_thinking";
  // People write ".5", which JSON does not allow.
  Json value = Json::parse((text[0] == '.' ? "0" : "") + std::string(text), nullptr, false);
  if (is_switch ? !value.is_boolean() : !value.is_number()) {
    fail<UsageError>("{} must be {}, not \"{}\".", name, is_switch ? "true or false" : "a number",
                     text);
  }
  return value;
}

}  // namespace

Json request_fields(const GenerationConfig& flags) {
  Json fields = Json::object();
  // The float goes through text, so that 0.9F shows as 0.9.
  const auto add = [&](const char* name, const auto& flag) {
    if (flag) fields[name] = parse_setting(name, fmt::format("{}", *flag));
  };
  add("max_tokens", flags.max_tokens);
  add("temperature", flags.temperature);
  add("top_p", flags.top_p);
  add("top_k", flags.top_k);
  add("min_p", flags.min_p);
  add("repetition_penalty", flags.repetition_penalty);
  add("seed", flags.seed);
  if (!flags.stop.empty()) fields["stop"] = flags.stop;
  if (flags.ignore_eos) fields["ignore_eos"] = true;
  return fields;
}

void set_fields(Json& fields, std::string_view assignments) {
  for (const std::string& assignment : split_list(assignments, ';')) {
    const size_t sign = assignment.find('=');
    const std::string_view name = trim(std::string_view(assignment).substr(0, sign));
    if (sign == assignment.npos || std::ranges::count(kSettings, name) == 0) {
      fail<UsageError>("\"{}\" is not like temperature=0.7. /set alone lists the names.",
                       assignment);
    }
    Json value = parse_setting(name, trim(std::string_view(assignment).substr(sign + 1)));
    // A template would take a null for a value.
    if (value.is_null()) {
      fields.erase(name == "enable_thinking" ? "chat_template_kwargs" : std::string(name));
    } else {
      fields[place_of(name)] = std::move(value);
    }
  }
}

std::string describe_fields(const Json& fields) {
  std::string text;
  for (const std::string_view name : kSettings) {
    const auto place = place_of(name);
    text += fmt::format("{:<20}{}\n", name,
                        fields.contains(place) ? dump_json(fields.at(place)) : "default");
  }
  return text;
}

}  // namespace plait::cli
