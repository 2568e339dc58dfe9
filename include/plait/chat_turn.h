// One turn of a chat: a conversation with tools goes in, and typed events come out. Every protocol
// that the server speaks is a mapping to and from these types.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "plait/engine.h"

namespace plait {

// A function that the model may call.
struct ToolDefinition {
  std::string name;
  std::string description;
  std::string parameters_json;  // A JSON schema of an object. If empty, it takes no arguments.
  bool strict = false;          // Refuses a schema that cannot be enforced, instead of relaxing it.
  std::string field;            // What errors call the schema. If empty, "tools[N].parameters".
};

struct ToolChoice {
  enum class Mode { automatic, none, required };

  Mode mode = Mode::automatic;
  // If set, only these may be called. The prompt still shows all, and so stays cached.
  std::optional<std::vector<std::string>> allowed;
  bool parallel = true;  // Whether one answer may make several calls.
};

struct ChatRequest {
  Conversation conversation;  // If its tools_json is empty, that is written from `tools`.
  std::vector<ToolDefinition> tools;
  ToolChoice tool_choice;
  GenerationConfig config;  // Its constraint applies to the text, after any reasoning.
};

struct ReasoningDelta {
  std::string text;
};

struct TextDelta {
  std::string text;
};

// A call's deltas come together. Only the first has the id and the name.
struct ToolCallDelta {
  int index = 0;  // Counts the sample's calls.
  std::string id;
  std::string name;
  std::string arguments;  // The parts join to a JSON object, unless the answer is cut short.
};

// A sample's last event.
struct ChatFinish {
  FinishReason reason = FinishReason::stop_token;
  bool calls_tools = false;  // It ended by itself, after whole calls.
  std::string stop_string;   // The one that matched, if any did.
  int reasoning_tokens = 0;
};

struct ChatEvent {
  int sample = 0;  // It is from 0 to n - 1.
  // The Usage counts all samples, and is the request's last event.
  std::variant<ReasoningDelta, TextDelta, ToolCallDelta, ChatFinish, Usage> value;
};

// One thread at a time may use it.
class PLAIT_API ChatTurn {
 public:
  // Applies the chat template, tokenizes, and compiles the grammar of calls. Throws RequestError.
  ChatTurn(const Engine& engine, ChatRequest request);
  ChatTurn(ChatTurn&& other) noexcept;
  ChatTurn& operator=(ChatTurn&& other) noexcept;
  ~ChatTurn();

  Request request(RequestId id) const;  // Give it to Engine::add_request().

  // Takes each of that request's outputs in turn. If the request broke off, throws a RequestError
  // if it was at fault, and else an Error.
  std::vector<ChatEvent> read(const RequestOutput& output);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait
