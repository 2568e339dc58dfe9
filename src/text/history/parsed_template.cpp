#include "text/history/parsed_template.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/json.h"
#include "text/jinja/parser.h"
#include "text/jinja/renderer.h"

namespace plait::text::history {
namespace {

// The other ways to present the conversation. Many templates fail if a turn has no content, some
// join a call's arguments to other text, and those made for tools may need a list of them.
std::vector<Style> other_styles(const MarkedConversation& conversation) {
  bool lacks_content = false;
  bool lacks_it_beside_calls = false;
  bool has_calls = false;
  bool has_only_objects = true;
  for (const MarkedMessage& message : conversation.messages) {
    lacks_content |= !message.content;
    lacks_it_beside_calls |= !message.content && !message.tool_calls.empty();
    for (const ToolCall& call : message.tool_calls) {
      has_calls = true;
      has_only_objects = has_only_objects && parse_arguments(call).is_object();
    }
  }
  std::vector<Style> styles;
  if (lacks_it_beside_calls)
    styles.push_back({.null_beside_calls = true, .empty_for_no_content = true});
  if (lacks_content) styles.push_back({.empty_for_no_content = true});
  if (conversation.tools_json.empty()) {
    styles.push_back({.empty_for_no_content = true, .empty_for_no_tools = true});
  }
  // One malformed call must not make strings of all the others.
  if (has_calls && has_only_objects) {
    styles.push_back({.empty_for_no_content = true, .arguments_as_text = true});
  }
  return styles;
}

// Templates keep the order of the images, so the markers are theirs in turn.
void find_images(const MarkedConversation& conversation, Rendering& rendering) {
  constexpr size_t kWeight = 1 << 16;  // Showing an image comes before showing a page of text.
  std::vector<size_t> images;
  for (const MarkedMessage& message : conversation.messages) {
    if (!message.content) continue;
    for (const size_t image : images_in(*message.content)) images.push_back(image);
  }
  const size_t found = mark_images(rendering.prompt, conversation.image_marker.token, images);
  rendering.loses_images = found != images.size();
  rendering.lost_bytes += kWeight * (found > images.size() ? 1 : images.size() - found);
}

}  // namespace

void reject_messages(std::string_view error) {
  reject("messages", "The chat template cannot render these messages: {}", error);
}

ParsedTemplate::ParsedTemplate(std::string_view source, std::map<std::string, std::string> tokens,
                               std::string_view what)
    : words_(source), tokens_(std::move(tokens)) {
  try {
    statements_ = jinja::parse(source);
  } catch (const Error& error) {
    fail("{} does not parse: {}.", what, error.what());
  }
  parts_.for_images = false;
  if (source.find("text") != std::string_view::npos) probe_parts();
}

// A template that expects a string may print a list as Python would, so that does not count.
void ParsedTemplate::probe_parts() {
  constexpr const char* kText = "7301946528";
  const auto prints = [&](const std::vector<Message>& sample) {
    try {
      const std::string prompt = render(mark_authors({sample}), {}).prompt.text();
      return prompt.find(kText) != prompt.npos && prompt.find("type': 'text") == prompt.npos &&
             prompt.find("type\": \"text") == prompt.npos;
    } catch (const RequestError&) {
      return false;
    }
  };
  const Message question{"user", "Question"};
  for (const std::string role : {"user", "assistant", "system"}) {
    std::vector<Message> sample = {{role, kText}};
    if (role == "assistant") sample.insert(sample.begin(), question);
    if (role != "user") sample.push_back(question);
    const bool takes_text = prints(sample);
    parts_.roles.push_back(role);
    const bool takes_parts = prints(sample);
    if (takes_text || !takes_parts) parts_.roles.pop_back();
    if (role == "user") parts_.for_images = takes_parts;
    if (!parts_.for_images) return;
  }
}

Rendering ParsedTemplate::render(const MarkedConversation& conversation,
                                 const RenderOptions& options) const {
  Rendering usual = render(conversation, options, {});
  if (!usual.failed()) return usual;
  for (const Style& style : other_styles(conversation)) {
    Rendering other = render(conversation, options, style);
    if (!other.failed()) return other;
    if (!style.arguments_as_text) usual = std::move(other);  // Its error is nearer to the cause.
  }
  return usual;
}

Rendering ParsedTemplate::render(const MarkedConversation& conversation,
                                 const RenderOptions& options, Style style) const {
  const jinja::Budget budget;
  Trace trace(words_, options.hidden);
  try {
    const PartsRule parts{parts_.roles, parts_.for_images && !options.images_as_text};
    jinja::Entries variables =
        variables_of(conversation, style, options.detail, parts, words_, trace);
    // These come last, so that the request's keywords take precedence.
    for (const auto& [name, text] : tokens_) variables.emplace_back(name, text);
    MarkedText prompt = trace.finish(jinja::render(statements_, std::move(variables), options.now),
                                     options.call_opener);
    Rendering rendering{std::move(prompt), trace.lost_bytes()};
    if (!conversation.image_marker.token.empty()) find_images(conversation, rendering);
    return rendering;
  } catch (const RequestError&) {
    throw;
  } catch (const Error& error) {
    if (budget.has_run_out()) reject_messages(error.what());
    return {.error = error.what()};
  }
}

}  // namespace plait::text::history
