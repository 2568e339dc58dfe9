// Finds the Jinja sources of a model's chat templates.
#pragma once
#include <filesystem>
#include <optional>
#include <string>

namespace plait::text {

struct TemplateSources {
  std::optional<std::string> standard;
  std::optional<std::string> tool_use;  // Takes the standard one's place when there are tools.
};

// Neither is set if the model has no template. Throws an Error if a file is malformed.
TemplateSources read_template_sources(const std::filesystem::path& model_folder);

}  // namespace plait::text
