#include "capi/options_json.h"

#include "base/error.h"
#include "base/json.h"
#include "engine/options.h"

namespace plait::capi {
namespace {

Json parse_options(std::string_view json) {
  try {
    return parse_json(json, "the options");
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

std::string option_text(std::string_view name, const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_number() && !value.is_boolean() && name != "chat_template_kwargs") {
    fail<UsageError>("The option {} must be a string, a number or a boolean, not {}.", name,
                     dump_json(value));
  }
  return dump_json(value);
}

}  // namespace

EngineConfig read_options(std::string_view json) {
  const Json options = parse_options(json);
  if (!options.is_object()) {
    fail<UsageError>(R"(The options must be a JSON object, such as {{"model": "org/name"}}.)");
  }
  EngineConfig config;
  for (const auto& option : options.items()) {
    const std::string& name = option.key();
    const Json& value = option.value();
    if (value.is_null()) continue;
    if (name == "model") {
      config.model = option_text(name, value);
    } else if (name == "additional_models" && value.is_array()) {
      for (const Json& model : value) config.additional_models.push_back(option_text(name, model));
    } else {
      engine::set_option(config, name, option_text(name, value));
    }
  }
  return config;
}

}  // namespace plait::capi
