#include "text/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "text/chat_inputs.h"
#include "text/chat_roles.h"
#include "text/jinja/parser.h"
#include "text/jinja/renderer.h"

namespace plait::text {
namespace {

using Time = std::chrono::system_clock::time_point;

// The first is what transformers passes. Many templates fail on it if a turn has no content, and
// some join a call's arguments to other text.
constexpr MessageStyle kStyles[] = {
    {},
    {.empty_for_no_content = true},
    {.empty_for_no_content = true, .arguments_as_text = true},
};

bool differs_from_usual(MessageStyle style, std::span<const MarkedMessage> messages) {
  return std::ranges::any_of(messages, [&](const MarkedMessage& message) {
    return style.arguments_as_text ? !message.tool_calls.empty() : !message.content;
  });
}

// One Jinja source, and what it was seen to do with each role.
class ParsedTemplate {
 public:
  ParsedTemplate(std::string_view source, SpecialTokenTexts tokens, std::string_view what)
      : source_(source), tokens_(std::move(tokens)) {
    try {
      statements_ = jinja::parse(source);
    } catch (const Error& error) {
      fail("{} does not parse: {}.", what, error.what());
    }
    roles_ = probe_roles();
  }

  MarkedText render(MarkedConversation conversation, Time now) const {
    conversation.messages = adapt_roles(std::move(conversation.messages), roles_);
    return render_as_given(conversation, now);
  }

  const std::string& source() const { return source_; }
  bool mentions(std::string_view text) const { return source_.find(text) != std::string::npos; }

 private:
  MarkedText render_as_given(const MarkedConversation& request, Time now) const {
    const std::vector<MarkedMessage>& messages = request.messages;
    const jinja::Budget budget;
    std::optional<std::string> failure;
    for (const MessageStyle& style : kStyles) {
      if (failure && !differs_from_usual(style, messages)) continue;
      try {
        jinja::Entries variables = request_variables(request);
        variables.emplace_back("messages", message_values(messages, style));
        // These come last, so that the request's keywords take precedence.
        for (const auto& [name, text] : tokens_) variables.emplace_back(name, text);
        return jinja::render(statements_, std::move(variables), now);
      } catch (const RequestError&) {
        throw;
      } catch (const Error& error) {
        if (!failure || !style.arguments_as_text) failure = error.what();
      }
    }
    reject("messages", "The chat template cannot render these messages: {}", failure.value_or(""));
  }

  RoleSupport probe_roles() const {
    const std::string mark = "7301946528";  // Digits survive any change of case.
    const Message system{"system", mark};
    const Message user{"user", "Question"};
    const Message assistant{"assistant", "Answer"};
    const auto shows_mark = [&](const std::vector<Message>& messages) {
      try {
        return render_as_given(mark_authors({messages}), Time()).text().find(mark) !=
               std::string::npos;
      } catch (const RequestError&) {
        return false;
      }
    };
    RoleSupport support;
    support.developer = mentions("'developer'") || mentions("\"developer\"");
    // A template that needs more than a plain question, such as tools, tells nothing.
    if (!shows_mark({{"user", mark}})) return support;
    support.system = shows_mark({system, user});
    support.later_system = shows_mark({{"system", "Rules"}, user, assistant, system, user});
    return support;
  }

  std::string source_;
  SpecialTokenTexts tokens_;
  jinja::Block statements_;
  RoleSupport roles_;
};

// A template, or the reason that there is none to use.
struct Slot {
  std::optional<ParsedTemplate> parsed;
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
    return {ParsedTemplate(*source, tokens, "The model's chat template")};
  } catch (const Error& error) {
    return unusable(error.what());
  }
}

}  // namespace

struct ChatTemplate::State {
  Slot standard;
  std::optional<Slot> tool_use;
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
  return ChatTemplate(State{Slot{ParsedTemplate(source, tokens, what)}});
}

ChatTemplate ChatTemplate::from_source(std::string_view source, const SpecialTokenTexts& tokens) {
  return ChatTemplate(State{Slot{ParsedTemplate(source, tokens, "The chat template")}});
}

std::string ChatTemplate::render(const Conversation& conversation, Time now) const {
  return render_marked(mark_authors(conversation), now).text();
}

MarkedText ChatTemplate::render_marked(MarkedConversation conversation, Time now) const {
  if (conversation.messages.empty()) reject("messages", "Give at least one message.");
  const Slot& slot =
      state_->tool_use && !conversation.tools_json.empty() ? *state_->tool_use : state_->standard;
  if (!slot.parsed) throw RequestError("messages", slot.problem);
  return slot.parsed->render(std::move(conversation), now);
}

std::string ChatTemplate::sources() const {
  const auto source_of = [](const Slot& slot) { return slot.parsed ? slot.parsed->source() : ""; };
  return source_of(state_->standard) + (state_->tool_use ? source_of(*state_->tool_use) : "");
}

bool ChatTemplate::mentions(std::string_view text) const {
  return state_->standard.parsed && state_->standard.parsed->mentions(text);
}

}  // namespace plait::text
