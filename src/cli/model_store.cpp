#include "cli/model_store.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>

#include "base/error.h"
#include "base/json_writer.h"
#include "base/process.h"
#include "base/stderr_writer.h"
#include "base/strings.h"
#include "base/units.h"
#include "cli/print.h"
#include "engine/tools/pull.h"
#include "engine/tools/store.h"

namespace plait::cli {
namespace {

std::string size_or_dash(std::int64_t bytes) { return bytes > 0 ? format_bytes(bytes) : "-"; }

std::string notes_on(const engine::StoredModel& model) {
  std::vector<std::string> notes = model.quantizations;
  if (!model.is_whole) notes.emplace_back("incomplete");
  if (model.is_shared) notes.emplace_back("shared with other tools");
  if (model.is_in_use) notes.emplace_back("in use");
  return fmt::format("{}", fmt::join(notes, ", "));
}

std::string table_of(const std::vector<engine::StoredModel>& models) {
  size_t width = 4;
  for (const engine::StoredModel& model : models) width = std::max(width, model.name.size());
  std::string table;
  const auto add = [&](std::string_view name, std::string_view downloaded,
                       std::string_view converted, std::string_view notes) {
    table +=
        trim(fmt::format("{:<{}}  {:>11}  {:>11}  {}", name, width, downloaded, converted, notes));
    table += '\n';
  };
  add("NAME", "DOWNLOADED", "CONVERTED", "NOTES");
  for (const engine::StoredModel& model : models) {
    add(model.name, size_or_dash(model.downloaded_bytes), size_or_dash(model.converted_bytes),
        notes_on(model));
  }
  return table;
}

std::string json_of(const std::vector<engine::StoredModel>& models) {
  std::string out;
  JsonWriter json(out);
  json.array([&] {
    for (const engine::StoredModel& model : models) {
      json.object([&] {
        json.member("name", model.name);
        json.member("downloaded_bytes", model.downloaded_bytes);
        json.member("converted_bytes", model.converted_bytes);
        json.key("quantizations").array_of(model.quantizations);
        json.member("is_whole", model.is_whole);
        json.member("is_shared", model.is_shared);
        json.member("is_in_use", model.is_in_use);
      });
    }
  });
  return out + '\n';
}

bool user_agrees() {
  write_to_stderr("Remove it all the same? [y/N] ");
  std::string line;
  std::getline(std::cin, line);
  const std::string_view word = trim(line);
  return word == "y" || word == "Y" || word == "yes" || word == "Yes";
}

}  // namespace

void pull(const EngineConfig& config) {
  const std::string repository = engine::pull_model(config);
  std::vector<engine::StoredModel> models = engine::stored_models();
  std::erase_if(models, [&](const auto& model) { return model.repository != repository; });
  print(table_of(models));
}

void list_models(bool as_json) {
  const std::vector<engine::StoredModel> models = engine::stored_models();
  print(as_json ? json_of(models) : table_of(models));
}

void remove_model(const std::string& model, const RemoveOptions& options) {
  const engine::Removal removal = engine::plan_removal(model, options.only_converted);
  print(fmt::format("Removing {} frees {}: {} downloaded, and {} converted.\n",
                    fmt::join(removal.names, ", "),
                    format_bytes(removal.downloaded_bytes + removal.converted_bytes),
                    format_bytes(removal.downloaded_bytes), format_bytes(removal.converted_bytes)));
  if (!removal.objections.empty() && !options.is_confirmed) {
    const std::string objections = fmt::format("{}", fmt::join(removal.objections, " "));
    if (!stdin_is_terminal()) fail("{} Nothing was removed. Give --yes to go ahead.", objections);
    write_to_stderr(objections + '\n');
    if (!user_agrees()) fail("Nothing was removed.");
  }
  engine::carry_out(removal);
}

}  // namespace plait::cli
