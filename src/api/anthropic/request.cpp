#include "api/anthropic/request.h"

#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "api/content.h"
#include "api/response_format.h"
#include "api/settings.h"
#include "api/tool_reading.h"
#include "base/error.h"

namespace plait::api::anthropic {
namespace {

// These are for bookkeeping, or are hints about speed, caching and what may be left out to save
// room. A prompt that does not fit is still refused.
constexpr std::array kHarmlessFields = {
    "metadata",    "service_tier",       "speed",           "inference_geo", "cache_control",
    "diagnostics", "context_management", "user_profile_id", "workspace_id",  "betas"};

// Claude Code begins its system prompt with a block for Anthropic's accounts. It may differ in each
// request, and would then keep all that follows out of the prefix cache.
bool is_billing_block(const Field& block, const std::string& type) {
  const std::string_view text = type == "text" ? block["text"].view() : "";
  return text.starts_with("x-anthropic-billing-header:") && text.find('\n') == text.npos;
}

bool shows_nothing(const Message& message) {
  return (!message.content || message.content->empty()) && message.images.empty();
}

class TurnReader {
 public:
  TurnReader(std::vector<Message>& messages, ImageReader& images)
      : messages_(messages), images_(images) {}

  void add_system(const Field& system) {
    Message message{"system"};
    const auto read_part = [&](const Field& block, const std::string& type, Message& to) {
      if (!is_billing_block(block, type)) read_block(block, type, to);
    };
    read_content(system, read_part, message);
    if (!shows_nothing(message)) messages_.push_back(std::move(message));
  }

  // Each result is a message of its own, and they come before the rest.
  void add_turn(const Field& turn) {
    if (!turn) turn.reject_as_not("an object");
    Message message{.role = turn["role"].as<std::string>()};
    if (message.role != "user" && message.role != "assistant" && message.role != "system") {
      turn["role"].reject_as_not("user, assistant or system");
    }
    const size_t earlier = messages_.size();
    read_content(turn["content"], std::bind_front(&TurnReader::read_turn_block, this), message);
    if (shows_nothing(message)) {
      message.content.reset();
      if (message.tool_calls.empty()) {
        if (messages_.size() > earlier || message.role == "system") return;
        message.content.emplace();
      }
    }
    messages_.push_back(std::move(message));
  }

 private:
  void read_turn_block(const Field& block, const std::string& type, Message& to) {
    if (type == "tool_result") {
      messages_.push_back(read_tool_result(block));
    } else if (type == "tool_use") {
      to.tool_calls.push_back({block["id"].as<std::string>(), block["name"].as<std::string>(),
                               block["input"] ? block["input"].json() : "{}"});
    } else if (type == "thinking") {
      const auto thinking = block["thinking"].as<std::string>();
      if (!thinking.empty()) append_line(to.reasoning_content, thinking);
    } else {
      read_block(block, type, to);
    }
  }

  void read_blocks(const Field& content, Message& to) {
    read_content(content, std::bind_front(&TurnReader::read_block, this), to);
  }

  void read_block(const Field& block, const std::string& type, Message& to) {
    if (type == "text") return add_text(to, block["text"].as<std::string>());
    if (type == "image") return read_image(block, to);
    if (type == "document") return read_document(block, to);
    if (type == "search_result") {
      for (const char* key : {"title", "source"}) add_text(to, block[key].as<std::string>());
      return read_blocks(block["content"], to);
    }
    if (type == "redacted_thinking") return;  // Only its maker can read it.
    // These record what tools did elsewhere, or which were offered. The model gets them as they
    // are.
    if (type.find("tool_") != type.npos || type == "compaction") return add_text(to, block.json());
    reject_media(block, type);
  }

  void read_image(const Field& block, Message& to) {
    const Field source = block["source"];
    const auto kind = source["type"].maybe<std::string>().value_or("base64");
    if (kind != "base64" && kind != "url") {
      source["type"].reject_as_not(R"("base64" or "url", since no files are kept here)");
    }
    images_.add(block, source[kind == "url" ? "url" : "data"], to);
  }

  void read_document(const Field& block, Message& to) {
    const Field source = block["source"];
    const auto kind = source["type"].as<std::string>();
    if (kind != "text" && kind != "content") reject_media(block, "document");
    for (const char* key : {"title", "context"}) {
      if (const Field line = block[key]) add_text(to, line.as<std::string>());
    }
    read_blocks(source[kind == "text" ? "data" : "content"], to);
  }

  Message read_tool_result(const Field& block) {
    constexpr std::string_view kErrorStart = "Error: ";
    Message result{.role = "tool", .tool_call_id = block["tool_use_id"].as<std::string>()};
    if (block["content"]) read_blocks(block["content"], result);
    if (!result.content) result.content.emplace();
    if (block["is_error"].maybe<bool>().value_or(false)) {
      result.content->insert(0, kErrorStart);
      for (MessageImage& image : result.images) image.offset += kErrorStart.size();
      for (size_t& offset : result.part_breaks) offset += kErrorStart.size();
    }
    return result;
  }

  std::vector<Message>& messages_;
  ImageReader& images_;
};

// A last turn of the assistant's is a prefill, which the answer continues.
void open_last_turn(Conversation& conversation) {
  const Message& last = conversation.messages.back();
  if (last.role != "assistant" || !last.tool_calls.empty()) return;
  if (!shows_nothing(last)) {
    conversation.continue_final_message = true;
  } else if (!last.reasoning_content && conversation.messages.size() > 1) {
    conversation.messages.pop_back();
  }
}

Conversation read_turns(Body& body, ImageReader& images) {
  Conversation conversation;
  TurnReader reader(conversation.messages, images);
  if (const Field system = body["system"]) reader.add_system(system);
  const Field turns = body["messages"];
  for (size_t index = 0; index < turns.size(); ++index) reader.add_turn(turns[index]);
  if (turns.size() == 0 || conversation.messages.empty()) {
    turns.reject_as_not("an array of at least one message");
  }
  open_last_turn(conversation);
  return conversation;
}

// A tool with a type of its own, such as web_search, is run or defined by Anthropic, so it is left
// out.
std::vector<ToolDefinition> read_custom_tools(const Field& list) {
  std::vector<ToolDefinition> tools;
  for (size_t index = 0; index < list.size(); ++index) {
    const Field tool = list[index];
    if (tool["type"].maybe<std::string>().value_or("custom") == "custom" || tool["input_schema"]) {
      add_tool(tool, "input_schema", tools);
    }
  }
  return tools;
}

ToolChoice read_choice(const Field& field, const std::vector<ToolDefinition>& tools) {
  if (!field) return {};
  ToolChoice choice{.parallel = !field["disable_parallel_tool_use"].maybe<bool>().value_or(false)};
  const auto type = field["type"].as<std::string>();
  if (type == "any" || type == "tool") {
    choice.mode = ToolChoice::Mode::required;
  } else if (type == "none") {
    choice.mode = ToolChoice::Mode::none;
  } else if (type != "auto") {
    field["type"].reject_as_not(R"("auto", "any", "tool" or "none")");
  }
  if (type == "tool") choice.allowed = std::vector{read_tool_name(field["name"], tools)};
  return choice;
}

// In this API a model thinks only if it is asked to, and clients take the first block for the text.
void read_thinking(Body& body, ChatRequest& chat) {
  const Field thinking = body["thinking"];
  TemplateHints hints{.effort = body["output_config"]["effort"].maybe<std::string>(),
                      .thinks = thinking && thinking["type"].as<std::string>() != "disabled"};
  if (hints.effort == "xhigh" || hints.effort == "max") hints.effort = "high";
  chat.conversation.template_kwargs_json = read_template_kwargs(body, hints);
  if (const Field budget = thinking["budget_tokens"]) {
    chat.config.thinking_token_budget = budget.as<int>();
  }
}

void read_output_format(Body& body, GenerationConfig& config) {
  const Field beta_format = body["output_format"];
  const Field format =
      body["output_config"]["format"] ? body["output_config"]["format"] : beta_format;
  if (!format) return;
  if (format["type"].as<std::string>() != "json_schema") {
    format["type"].reject_as_not(R"("json_schema")");
  }
  if (!format["schema"].is_object()) format["schema"].reject_as_not("a JSON schema");
  config.constraint = schema_constraint(format["schema"]);
}

}  // namespace

MessagesRequest parse_messages_request(std::string_view text, Fetches* fetches) {
  Body body(text);
  for (const char* name : kHarmlessFields) body[name];
  for (const char* name : {"mcp_servers", "container"}) {
    if (!body[name].is_unset()) reject(name, "{} is not supported. Leave it out.", name);
  }
  ImageReader images(fetches);
  MessagesRequest request{.model = read_model_name(body),
                          .chat = {.conversation = read_turns(body, images),
                                   .tools = read_custom_tools(body["tools"]),
                                   .config = read_single_config(body)},
                          .stream = body["stream"].maybe<bool>().value_or(false)};
  request.images = std::move(images);
  ChatRequest& chat = request.chat;
  chat.tool_choice = read_choice(body["tool_choice"], chat.tools);
  if (const Field stops = body["stop_sequences"]) chat.config.stop = read_stop(stops);
  read_thinking(body, chat);
  read_output_format(body, chat.config);
  request.unknown_fields = body.unread_keys();
  return request;
}

}  // namespace plait::api::anthropic
