#include "text/history/traits.h"

#include "plait/error.h"

namespace plait::text::history {
namespace {

constexpr const char* kSampleName = "the_name";
constexpr const char* kSampleMark = "7301946528";  // Digits survive any change of case.
constexpr const char* kSampleTools = R"([{"type": "function", "function": {
    "name": "the_name", "description": "A test", "parameters": {"type": "object",
    "properties": {"a_parameter": {"type": "string", "description": "A text"}},
    "required": ["a_parameter"]}}}])";

ToolCall sample_call(const char* id) {
  return {id, kSampleName, R"({"a_parameter": "its value"})"};
}

Message sample_result(const char* id, const char* text) { return {"tool", text, kSampleName, id}; }

bool has_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

class Prober {
 public:
  explicit Prober(const ParsedTemplate& parsed) : parsed_(parsed) {}

  Traits traits() const {
    Traits traits;
    const Message system{"system", "Rules"};
    const Message marked{"user", kSampleMark};
    if (!has_text(prompt({marked}), kSampleMark) &&
        !has_text(prompt({system, marked}), kSampleMark)) {
      return traits;
    }
    for (const std::vector<Message>& sample : {std::vector{question_}, {system, question_}}) {
      if (!has_text(prompt(sample), kSampleName)) continue;
      traits.tool_sample = mark_authors({sample}).messages;
      break;
    }
    traits.prints_tools = !traits.tool_sample.empty();

    const std::string turns =
        prompt({{"system", kSampleMark}, question_, {"assistant", "5820164"}, question_});
    traits.system_joins_last_user =
        has_text(turns, kSampleMark) && turns.find(kSampleMark) > turns.find("5820164");
    probe_calls(traits);
    return traits;
  }

 private:
  std::string prompt(std::vector<Message> messages, bool opens_turn = true) const {
    try {
      return parsed_.render(mark_authors({std::move(messages), kSampleTools, "", opens_turn}), {})
          .prompt.text();
    } catch (const RequestError&) {
      return {};
    }
  }

  void probe_calls(Traits& traits) const {
    const char* first = "abcdefgh1";
    const char* second = "abcdefgh2";
    const Message call{.role = "assistant", .tool_calls = {sample_call(first)}};
    const std::string answered = prompt({question_, call, sample_result(first, kSampleMark)});
    traits.prints_calls = has_text(answered, "its value");
    traits.prints_results = has_text(answered, kSampleMark);

    const Message calls{.role = "assistant",
                        .tool_calls = {sample_call(first), sample_call(second)}};
    traits.pairs_results_by_order =
        prompt({question_, calls, sample_result(first, "A"), sample_result(second, "B")}) ==
        prompt({question_, calls, sample_result(second, "A"), sample_result(first, "B")});
    if (!traits.prints_calls) return;

    const std::string plain = prompt({question_, {"assistant", kSampleMark}}, false);
    const std::string called = prompt({question_, call}, false);
    const size_t start = plain.find(kSampleMark);
    if (start == std::string::npos || !called.starts_with(plain.substr(0, start))) return;
    std::string_view turn = std::string_view(called).substr(start);
    const std::string closer = plain.substr(start + std::string_view(kSampleMark).size());
    if (turn.ends_with(closer)) turn.remove_suffix(closer.size());
    if (!has_text(turn, kSampleName)) return;
    traits.example_call = turn;
    traits.call_opener = turn.substr(0, turn.find(kSampleName));
  }

  const ParsedTemplate& parsed_;
  const Message question_{"user", "Question"};
};

}  // namespace

Traits probe_traits(const ParsedTemplate& parsed) { return Prober(parsed).traits(); }

}  // namespace plait::text::history
