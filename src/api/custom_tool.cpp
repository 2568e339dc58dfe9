#include "api/custom_tool.h"

#include "api/lark.h"
#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"

namespace plait::api {
namespace {

std::string input_schema(std::string_view pattern) {
  return json_object([&](JsonWriter& json) {
    json.member("type", "object");
    json.key("properties").object([&] {
      json.key("input").object([&] {
        json.member("type", "string");
        if (!pattern.empty()) json.member("pattern", pattern);
      });
    });
    json.key("required").array([&] { json.value("input"); });
  });
}

bool is_lark(const Field& grammar) {
  const auto syntax = grammar["syntax"].as<std::string>();
  if (syntax != "lark" && syntax != "regex")
    grammar["syntax"].reject_as_not(R"("lark" or "regex")");
  return syntax == "lark";
}

}  // namespace

void show_as_function(ToolDefinition& tool, const Field& grammar) {
  tool.parameters_json = input_schema({});
  if (!grammar) return;
  tool.description += fmt::format(
      "{}The input follows this {}:\n{}", tool.description.empty() ? "" : "\n\n",
      is_lark(grammar) ? "Lark grammar" : "regex", grammar["definition"].as<std::string>());
}

void enforce_grammar(ToolDefinition& tool, const Field& grammar) {
  if (!grammar) return;
  tool.strict = true;
  tool.field = grammar["definition"].path();
  auto regex = grammar["definition"].as<std::string>();
  if (is_lark(grammar)) {
    try {
      regex = lark_to_regex(regex);
    } catch (const Error& error) {
      reject(tool.field, "{}: {}", tool.field, error.what());
    }
  }
  tool.parameters_json = input_schema(fmt::format("^(?:{})$", regex));
}

std::string custom_arguments(std::string_view input) {
  return json_object([&](JsonWriter& json) { json.member("input", input); });
}

std::string custom_input(const std::string& arguments) {
  // The endings close arguments that were cut after, or inside, the string.
  for (const char* ending : {"", "}", "\"}"}) {
    try {
      const Json object = parse_json(arguments + ending, "The arguments");
      if (!object.is_object() || object.size() != 1 || !object.front().is_string()) break;
      return object.front().get<std::string>();
    } catch (const Error&) {
      continue;
    }
  }
  return arguments;
}

}  // namespace plait::api
