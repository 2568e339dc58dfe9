#include "capi/options_json.h"

#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"
#include "engine/options.h"
#include "engine/runtime/keep_alive.h"
#include "engine/runtime/model_options.h"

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

bool switch_value(std::string_view name, const Json& value) {
  if (!value.is_boolean()) fail<UsageError>("The option {} must be true or false.", name);
  return value.get<bool>();
}

void read_model_overrides(const Json& by_model, RuntimeConfig& config) {
  if (!by_model.is_object()) {
    fail<UsageError>(
        R"(model_overrides must be an object, such as {{"org/name": "quantization=q4"}}.)");
  }
  for (const auto& entry : by_model.items()) {
    engine::add_model_overrides(config, entry.key(), option_text("model_overrides", entry.value()));
  }
}

}  // namespace

Options read_options(std::string_view json) {
  const Json options = parse_options(json);
  if (!options.is_object()) {
    fail<UsageError>(R"(The options must be a JSON object, such as {{"model": "org/name"}}.)");
  }
  RuntimeConfig runtime;
  api::MediaRules media;
  EngineConfig& config = runtime.options;
  for (const auto& option : options.items()) {
    const std::string& name = option.key();
    const Json& value = option.value();
    if (value.is_null() || name == "model_overrides") continue;
    if (name == "model") {
      for (const Json& model : value.is_array() ? value : Json::array({value})) {
        runtime.models.push_back({option_text(name, model)});
      }
    } else if (name == "on_demand") {
      runtime.on_demand = switch_value(name, value);
    } else if (name == "allow_pull") {
      runtime.allow_pull = switch_value(name, value);
    } else if (name == "allowed_media_domains") {
      for (const Json& list : value.is_array() ? value : Json::array({value})) {
        for (std::string& domain : split_list(option_text(name, list), ',')) {
          media.domains.push_back(std::move(domain));
        }
      }
    } else if (name == "allowed_local_media_path") {
      media.folder = option_text(name, value);
    } else if (name == "keep_alive") {
      runtime.keep_alive_seconds = engine::keep_alive_option(option_text(name, value));
    } else if (name == "lora_modules" && value.is_object()) {
      for (const auto& module : value.items()) {
        config.lora_modules.push_back({module.key(), option_text(name, module.value())});
      }
    } else if (name == "lora_modules" && value.is_array()) {
      for (const Json& each : value) engine::set_option(config, name, option_text(name, each));
    } else if (name == "additional_models" && value.is_array()) {
      for (const Json& model : value) config.additional_models.push_back(option_text(name, model));
    } else {
      engine::set_option(config, name, option_text(name, value));
    }
  }
  const auto overrides = options.find("model_overrides");
  if (overrides != options.end() && !overrides->is_null())
    read_model_overrides(*overrides, runtime);
  media.check();
  return {std::move(runtime), std::move(media)};
}

}  // namespace plait::capi
