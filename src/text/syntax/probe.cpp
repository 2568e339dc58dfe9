#include "text/syntax/probe.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "text/syntax/pieces.h"

namespace plait::text {
namespace {

constexpr std::string_view kProbeQuestion = "zqquestion";

std::string probe_tools() {
  const auto tool = [](const char* name) {
    return fmt::format(R"({{"type": "function", "function": {{"name": "{0}", "description": "A",
        "parameters": {{"type": "object", "properties": {{"zqa": {1}, "zqb": {1}}},
        "required": ["zqa"]}}}}}})",
                       name, R"({"type": "string", "description": "A"})");
  };
  return fmt::format("[{}, {}]", tool(Probe::kNames[0]), tool(Probe::kNames[1]));
}

}  // namespace

Probe::Probe(const ChatTemplate& chat_template, const SpecialTexts& special)
    : template_(chat_template), turn_ends_(special.ends) {
  const std::string prompt = render({}, true);
  const size_t last_marker = prompt.rfind("zq");
  if (last_marker != std::string::npos) tool_list_ = prompt.substr(0, last_marker + 1);
  generation_prompt_ = prompt.substr(tool_list_.size());
  if (auto around = cut_at_markers(print({"assistant", kContent}), {kContent})) {
    before_content_ = std::move((*around)[0]);
    after_content_ = std::move((*around)[1]);
  }
  for (const std::string_view piece : pieces_of(after_content_)) {
    if (is_tag(piece)) turn_ends_.emplace_back(piece);
  }
  const std::string_view end = trim(after_content_);
  turn_ends_.emplace_back(end.substr(0, end.find_first_of(" \n")));
  std::erase(turn_ends_, "");
}

std::string Probe::render(std::vector<Message> messages, bool add_generation_prompt) const {
  messages.insert(messages.begin(), {"user", std::string(kProbeQuestion)});
  try {
    const std::string text =
        template_.render_exact({.messages = std::move(messages),
                                .tools_json = probe_tools(),
                                .add_generation_prompt = add_generation_prompt});
    const size_t question = text.rfind(kProbeQuestion);
    if (question == std::string::npos) return "";
    const std::string rest = text.substr(question + kProbeQuestion.size());
    return rest.substr(rest.starts_with(tool_list_) ? tool_list_.size() : 0);
  } catch (const RequestError&) {
    return "";
  }
}

std::string Probe::print(Message answer) const { return render({std::move(answer)}, false); }

Message Probe::calling(const std::vector<std::string>& arguments) const {
  Message turn{"assistant", ""};
  for (size_t index = 0; index < arguments.size(); ++index) {
    std::string id = kIds[index];
    if (has_names_in_ids_) id = fmt::format("functions.{}:{}", kNames[index], index);
    turn.tool_calls.push_back({std::move(id), kNames[index], arguments[index]});
  }
  return turn;
}

std::string_view Probe::without_turn_start(std::string_view text) const {
  return text.substr(std::max(common_start(text, generation_prompt_).size(),
                              common_start(text, before_content_).size()));
}

std::string_view Probe::without_turn_end(std::string_view text) const {
  for (const std::string& end : turn_ends_) text = text.substr(0, text.find(end));
  return text;
}

std::optional<std::vector<std::string>> cut_at_markers(
    std::string_view text, const std::vector<std::string_view>& markers) {
  std::vector<std::string> parts;
  for (const std::string_view marker : markers) {
    const size_t at = text.find(marker);
    if (at == std::string_view::npos) return std::nullopt;
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + marker.size());
  }
  parts.emplace_back(text);
  return parts;
}

}  // namespace plait::text
