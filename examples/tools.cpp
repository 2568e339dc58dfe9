// Lets a model call a function, and then answer from its result. Usage: tools MODEL
#include <plait/chat_turn.h>

#include <iostream>

// Runs one turn, and gives it as a message for the history.
plait::Message ask(plait::Engine& engine, const plait::ChatRequest& request) {
  plait::ChatTurn turn(engine, request);
  engine.add_request(turn.request(/*id=*/0));
  plait::Message answer{.role = "assistant", .content = ""};
  while (engine.has_work()) {
    for (const plait::RequestOutput& output : engine.step()) {
      for (const plait::ChatEvent& event : turn.read(output)) {
        if (const auto* text = std::get_if<plait::TextDelta>(&event.value)) {
          *answer.content += text->text;
        } else if (const auto* call = std::get_if<plait::ToolCallDelta>(&event.value)) {
          if (!call->name.empty()) answer.tool_calls.push_back({call->id, call->name, ""});
          answer.tool_calls.back().arguments_json += call->arguments;
        }
      }
    }
  }
  return answer;
}

int main(int argc, char** argv) try {
  plait::Engine engine({.model = argc > 1 ? argv[1] : ""});
  plait::ChatRequest request{
      .conversation = {.messages = {{.role = "user", .content = "Is it raining in Oslo?"}}},
      .tools = {{.name = "weather",
                 .description = "Gives the weather in a city.",
                 .parameters_json = R"({"properties": {"city": {"enum": ["Oslo", "Bern"]}},
                                        "required": ["city"]})"}},
      .tool_choice = {.mode = plait::ToolChoice::Mode::required, .parallel = false},
      .config = {.max_tokens = 200, .temperature = 0}};

  const plait::Message calling = ask(engine, request);
  std::vector<plait::Message>& history = request.conversation.messages;
  history.push_back(calling);
  for (const plait::ToolCall& call : calling.tool_calls) {
    std::cout << call.name << ' ' << call.arguments_json << '\n';
    history.push_back({.role = "tool", .content = "Rain, 9 degrees", .tool_call_id = call.id});
  }
  request.tool_choice.mode = plait::ToolChoice::Mode::none;
  std::cout << *ask(engine, request).content << '\n';
} catch (const plait::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
