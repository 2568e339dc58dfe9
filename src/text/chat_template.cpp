#include "text/chat_template.h"

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "text/history/adapter.h"
#include "text/template_sources.h"

namespace plait::text {
namespace {

using Time = std::chrono::system_clock::time_point;

// A template, or the reason that there is none to use.
struct Slot {
  std::optional<history::Adapter> parsed;
  std::string problem;
};

Slot unusable(std::string_view reason) {
  if (reason.ends_with('.')) reason.remove_suffix(1);
  Slot slot{.problem =
                fmt::format("{}. To chat, give a template with --chat-template FILE.", reason)};
  log::warning("{}", slot.problem);
  return slot;
}

Slot load(const std::optional<std::string>& source, const SpecialTokenTexts& tokens) {
  if (!source) return unusable("The model has no default chat template.");
  try {
    return {history::Adapter(*source, tokens, "The model's chat template")};
  } catch (const Error& error) {
    return unusable(error.what());
  }
}

}  // namespace

struct ChatTemplate::State {
  Slot standard;
  std::optional<Slot> tool_use;

  const history::Adapter& template_for(const MarkedConversation& conversation) const {
    if (conversation.messages.empty()) reject("messages", "Give at least one message.");
    const Slot& slot = tool_use && !conversation.tools_json.empty() ? *tool_use : standard;
    if (!slot.parsed) throw RequestError("messages", slot.problem);
    return *slot.parsed;
  }
};

ChatTemplate::ChatTemplate(State state) : state_(std::make_shared<State>(std::move(state))) {}

std::optional<ChatTemplate> ChatTemplate::find(const std::filesystem::path& model_folder,
                                               const SpecialTokenTexts& tokens) {
  TemplateSources sources;
  try {
    sources = read_template_sources(model_folder);
  } catch (const Error& error) {
    return ChatTemplate(State{unusable(error.what())});
  }
  return find(sources.standard, sources.tool_use, tokens);
}

std::optional<ChatTemplate> ChatTemplate::find(const std::optional<std::string>& standard,
                                               const std::optional<std::string>& tool_use,
                                               const SpecialTokenTexts& tokens) {
  if (!standard && !tool_use) return std::nullopt;
  State state{load(standard, tokens)};
  if (tool_use) state.tool_use = load(tool_use, tokens);
  return ChatTemplate(std::move(state));
}

ChatTemplate ChatTemplate::from_file(const std::filesystem::path& path,
                                     const SpecialTokenTexts& tokens) {
  const std::string what = "The chat template " + path.string();
  const std::string source = read_text_file(path);
  if (source.find("messages") == std::string::npos) {
    fail("{} never reads `messages`. Give a file that holds a Jinja chat template.", what);
  }
  return ChatTemplate(State{Slot{history::Adapter(source, tokens, what)}});
}

ChatTemplate ChatTemplate::from_source(std::string_view source, const SpecialTokenTexts& tokens) {
  return ChatTemplate(State{Slot{history::Adapter(source, tokens, "The chat template")}});
}

std::string ChatTemplate::render(const Conversation& conversation, Time now) const {
  return render_marked(mark_authors(conversation), now).text();
}

MarkedText ChatTemplate::render_marked(MarkedConversation conversation, Time now,
                                       const CallPrinter& print_calls) const {
  const history::Adapter& adapter = state_->template_for(conversation);
  return adapter.render(std::move(conversation), now, print_calls);
}

std::string ChatTemplate::render_exact(const Conversation& conversation, Time now) const {
  const MarkedConversation marked = mark_authors(conversation);
  return state_->template_for(marked).render_exact(marked, now).text();
}

std::string ChatTemplate::sources() const {
  const auto source_of = [](const Slot& slot) { return slot.parsed ? slot.parsed->source() : ""; };
  return source_of(state_->standard) + (state_->tool_use ? source_of(*state_->tool_use) : "");
}

bool ChatTemplate::mentions(std::string_view text) const {
  return state_->standard.parsed &&
         state_->standard.parsed->source().find(text) != std::string::npos;
}

}  // namespace plait::text
