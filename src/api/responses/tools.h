// The tools of a response. To the model each is a function: one in a namespace is called
// "namespace.name".
#pragma once
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "plait/chat_turn.h"

namespace plait::api::responses {

// How the client knows a function.
struct WireTool {
  std::string name;
  std::string namespace_name;
  bool is_custom = false;
};
using WireTools = std::map<std::string, WireTool>;  // The keys are the model's names.

class ToolReader {
 public:
  // Built-in tools, such as web_search, are run or defined by OpenAI, so they are left out.
  void add(const Field& list, const std::string& namespace_name = {});
  void move_to(ChatRequest& chat, WireTools& wire_tools);

  ToolChoice read_choice(const Field& choice) const;

 private:
  void add_custom(const Field& tool);
  std::string read_chosen_name(const Field& tool) const;

  std::vector<ToolDefinition> shown_;
  std::map<size_t, Field> grammars_;  // Those of custom tools, by index.
  WireTools wire_tools_;
};

std::string model_name_of(const Field& call);  // It reads `namespace` and `name`.

}  // namespace plait::api::responses
