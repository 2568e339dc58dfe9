#include "api/responses/items.h"

#include <optional>

#include "api/content.h"
#include "api/custom_tool.h"
#include "base/error.h"
#include "base/json.h"
#include "base/strings.h"

namespace plait::api::responses {
namespace {

constexpr std::string_view kResponsePrefix = "resp_";

void read_text_part(const Field& part, const std::string& type, Message& to) {
  if (type != "refusal" && type != "text" && !type.ends_with("_text")) reject_media(part, type);
  add_text(to, part[type == "refusal" ? "refusal" : "text"].as<std::string>());
}

// Any other object is a tool's own data, whatever its keys.
bool is_image_part(const Field& output) {
  if (!output.is_object() || !output["type"].is_string()) return false;
  return output["type"].view() == "computer_screenshot" || output["type"].view() == "input_image";
}

std::string call_id_of(const Field& item) {
  return item[item["call_id"] ? "call_id" : "id"].maybe<std::string>().value_or("");
}

}  // namespace

std::string item_id(std::string_view prefix, std::string_view response_id, size_t index) {
  return fmt::format("{}_{}_{}", prefix, response_id.substr(kResponsePrefix.size()), index);
}

void ItemReader::add_all(const Field& items) {
  if (items.is_string()) return messages_.push_back({"user", items.as<std::string>()});
  if (items && !items.is_array()) items.reject_as_not("a string or an array of items");
  for (size_t index = 0; index < items.size(); ++index) add(items[index]);
}

void ItemReader::add(const Field& item) {
  if (!item) item.reject_as_not("an object");
  ends_unfinished_ = false;
  const std::string type = item["type"].maybe<std::string>().value_or(
      item["role"] || !item["id"] ? "message" : "item_reference");
  if (type == "message") return add_message(item);
  if (type == "reasoning") return add_reasoning(item);
  if (type == "item_reference") return add_referenced(item["id"]);
  if (type == "additional_tools") return tools_.add(item["tools"]);
  if (type.ends_with("_call")) return add_call(item, type);
  if (type.ends_with("_output")) return add_output(item);
  // These keep the accounts of tools that ran elsewhere, whose calls are items of their own.
  if (type.starts_with("mcp_")) return;
  reject(item.path(), "{} has type {}, which is not supported. Send messages, calls and outputs.",
         item.path(), excerpt(type));
}

void ItemReader::read_parts(const Field& content, Message& to) {
  const auto read_part = [&](const Field& part, const std::string& type, Message& message) {
    if (type == "image_url") part["type"].reject_as_not(R"("input_image" in this API)");
    type == "input_image" ? read_image(part, message) : read_text_part(part, type, message);
  };
  read_content(content, read_part, to);
  if (!to.content) to.content.emplace();
}

void ItemReader::read_image(const Field& part, Message& to) {
  if (const Field id = part["file_id"]; id && !part["image_url"]) {
    reject(id.path(), "{} is not supported, since no files are kept here. Give image_url.",
           id.path());
  }
  check_detail(part["detail"]);
  images_.add(part, part["image_url"], to);
}

// One turn of the assistant's is several items: its reasoning, its text and each of its calls.
Message& ItemReader::assistant_turn(bool is_call) {
  const Message* last = messages_.empty() ? nullptr : &messages_.back();
  const bool joins =
      last && last->role == "assistant" && (is_call || !last->content || !last->tool_calls.empty());
  if (!joins) messages_.push_back({"assistant"});
  return messages_.back();
}

void ItemReader::add_message(const Field& item) {
  auto role = item["role"].as<std::string>();
  if (role != "user" && role != "assistant" && role != "system" && role != "developer") {
    item["role"].reject_as_not("user, assistant, system or developer");
  }
  if (role != "assistant") {
    messages_.push_back({std::move(role)});
    return read_parts(item["content"], messages_.back());
  }
  Message& turn = assistant_turn(/*is_call=*/false);
  read_parts(item["content"], turn);
  const std::optional<std::string> status = item["status"].maybe<std::string>();
  ends_unfinished_ = turn.tool_calls.empty() && (status == "incomplete" || status == "in_progress");
}

// What only its maker can read, `encrypted_content`, is left out.
void ItemReader::add_reasoning(const Field& item) {
  const Field parts = item[item["content"].is_unset() ? "summary" : "content"];
  if (parts.is_unset()) return;
  Message thoughts;
  read_content(parts, read_text_part, thoughts);
  append_line(assistant_turn(/*is_call=*/false).reasoning_content, thoughts.content.value_or(""));
}

// A built-in tool's call has no arguments, so all of it stands for them.
void ItemReader::add_call(const Field& item, const std::string& type) {
  ToolCall call{.id = call_id_of(item)};
  if (type == "function_call") {
    const Field arguments = item["arguments"];
    call.name = model_name_of(item);
    call.arguments_json = arguments.is_string() ? arguments.as<std::string>() : arguments.json();
    if (call.arguments_json.empty()) call.arguments_json = "{}";
  } else if (type == "custom_tool_call") {
    call.name = model_name_of(item);
    call.arguments_json = custom_arguments(item["input"].as<std::string>());
  } else {
    call.name = type.substr(0, type.rfind('_'));
    call.arguments_json = item.json();
  }
  assistant_turn(/*is_call=*/true).tool_calls.push_back(std::move(call));
}

void ItemReader::add_output(const Field& item) {
  const Field output = item["output"];
  const auto type = item["type"].as<std::string>();
  const bool is_text =
      output.is_string() ||
      (output.is_array() && (type == "function_call_output" || type == "custom_tool_call_output"));
  messages_.push_back({.role = "tool", .tool_call_id = call_id_of(item)});
  Message& result = messages_.back();
  if (is_text) return read_parts(output, result);
  if (is_image_part(output)) return read_image(output, result);
  result.content = (output ? output : item).json();
}

void ItemReader::add_referenced(const Field& id) {
  const auto name = id.as<std::string>();
  const std::vector<std::string_view> words = split(name, '_');
  const std::shared_ptr<const StoredResponse> stored =
      store_ && words.size() == 3
          ? store_->find(fmt::format("{}{}", kResponsePrefix, words[1]), owner_)
          : nullptr;
  if (stored) {
    // A few bytes of ids can stand for much text.
    WorkingMemory::take(2 * stored->json.size());
    const Json response = parse_json(stored->json, "The stored response");
    for (const Json& item : response["output"]) {
      if (item["id"] == name) return add(Field(&item, id.path()));
    }
  }
  reject(id.path(), "{}: the item {} is not stored. Send the item itself.", id.path(),
         excerpt(name));
}

}  // namespace plait::api::responses
