#include "text/template_sources.h"

#include "base/error.h"
#include "base/json.h"
#include "text/folder_files.h"

namespace plait::text {
namespace {

namespace fs = std::filesystem;

std::optional<std::string> read_if_present(const fs::path& path) {
  return is_present(path) ? std::optional(read_model_text(path)) : std::nullopt;
}

// "chat_template" holds one template, or several that have names.
TemplateSources sources_in_config(const fs::path& path) {
  TemplateSources sources;
  if (!is_present(path)) return sources;
  const Json config = read_model_json(path);
  const auto field = config.find("chat_template");
  if (field == config.end() || field->is_null()) return sources;
  const auto add = [&](const Json& name, const Json& source) {
    if (!source.is_string()) fail("In {}, a chat template is not a string.", path.string());
    if (name == "default") sources.standard = source.get<std::string>();
    if (name == "tool_use") sources.tool_use = source.get<std::string>();
  };
  if (field->is_array()) {
    for (const Json& entry : *field) {
      if (!entry.contains("name") || !entry.contains("template")) {
        fail("In {}, an entry of chat_template lacks its name or its template.", path.string());
      }
      add(entry["name"], entry["template"]);
    }
  } else if (field->is_object()) {
    for (const auto& [name, source] : field->get_ref<const Json::object_t&>()) add(name, source);
  } else {
    add("default", *field);
  }
  return sources;
}

}  // namespace

TemplateSources read_template_sources(const fs::path& model_folder) {
  TemplateSources sources{
      read_if_present(model_folder / "chat_template.jinja"),
      read_if_present(model_folder / "additional_chat_templates" / "tool_use.jinja")};
  for (const char* config :
       {"chat_template.json", "processor_config.json", "tokenizer_config.json"}) {
    if (!sources.standard && !sources.tool_use) sources = sources_in_config(model_folder / config);
  }
  return sources;
}

}  // namespace plait::text
