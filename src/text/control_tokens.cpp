#include "text/control_tokens.h"

#include <algorithm>
#include <set>

#include "plait/error.h"
#include "text/chat_template.h"
#include "text/pattern.h"
#include "text/tokenizer.h"

namespace plait::text {
namespace {

// plait writes or parses these whatever the template is, or models know them from training.
constexpr std::string_view kWellKnownTags =
    "<think> </think> <tool_call> </tool_call> <tool_response> </tool_response> <tools> </tools> "
    "[TOOL_CALLS] [ARGS] [INST] [/INST] <start_of_turn> <end_of_turn>";

// A template may put a marker together, as in '<' + role + '>', so its output is searched too.
std::string text_written_by(const ChatTemplate& chat_template) {
  const Message question{"user", "a"};
  const Message call{.role = "assistant", .content = "", .tool_calls = {{"abcdefghi", "f", "{}"}}};
  const Message result{.role = "tool", .content = "a", .tool_call_id = "abcdefghi"};
  const std::string tools = R"([{"type": "function", "function": {"name": "f", "description": "a",
      "parameters": {"type": "object", "properties": {}}}}])";
  std::string text = chat_template.sources().append(kWellKnownTags);
  for (const Conversation& sample :
       {Conversation{{{"system", "a"}, question, {"assistant", "a"}, question}},
        Conversation{{{"developer", "a"}, question}},
        Conversation{{question, call, result}, tools}}) {
    try {
      text += chat_template.render(sample);
    } catch (const RequestError&) {
      continue;  // Not every template takes every sample.
    }
  }
  return text;
}

// Gives "<a>" for both "<a>" and "</a>", so that using one tag of a pair counts for both.
std::string without_slash(std::string tag) {
  if (tag.size() > 1 && tag[1] == '/') tag.erase(1, 1);
  return tag;
}

std::string without_digits(std::string_view text) {
  std::string rest(text);
  std::erase_if(rest, [](char sign) { return sign >= '0' && sign <= '9'; });
  return rest;
}

// A tag has a letter, and a sign at each end.
bool has_tag_shape(std::string_view text) {
  static const Pattern tag =
      Pattern::regex(R"(\A\s*+[\p{P}\p{S}](?=[^\p{L}]*+\p{L})[\s\S]*[\p{P}\p{S}]\s*+\z)");
  return tag.occurs_in(text);
}

// Returns, without their slashes, the added tokens that the template uses and that are tags.
std::set<std::string> tags_used_by(const ChatTemplate& chat_template,
                                   std::vector<AddedTokenFinder::Entry> added) {
  std::erase_if(added, [](const auto& entry) { return !has_tag_shape(entry.token.text); });
  std::set<std::string> used;
  AddedTokenFinder(std::move(added))
      .for_each_match(text_written_by(chat_template), [&](TokenId, std::string_view match) {
        used.insert(without_slash(std::string(match)));
      });
  return used;
}

}  // namespace

ControlTokens::ControlTokens(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                             std::span<const TokenId> end_ids, std::string_view image_text)
    : is_control_(tokenizer.size()), is_reply_tag_(tokenizer.size()) {
  static const Pattern barred = Pattern::regex(R"(\A<[|\x{FF5C}]|[|\x{FF5C}]>\z)");
  static const Pattern reply_tag = Pattern::regex("(?i:think|call|arg)");
  const std::vector<AddedTokenFinder::Entry> added = tokenizer.added_tokens();
  std::set<std::string> markers = tags_used_by(chat_template, added);
  const std::string image_tags = without_digits(image_text);
  for (const auto& [token, id] : added) {
    if (image_tags.find(without_digits(token.text)) != std::string::npos &&
        has_tag_shape(token.text)) {
      markers.insert(without_slash(token.text));
    }
    if (token.special) markers.insert(without_slash(token.text));  // Phi-3 flags <s> but not </s>.
  }
  std::vector<AddedTokenFinder::Entry> normalized;
  for (const auto& [token, id] : added) {
    const bool ends_reply = std::ranges::count(end_ids, id) > 0;
    is_control_[id] =
        ends_reply || barred.occurs_in(token.text) || markers.contains(without_slash(token.text));
    if (!is_control_[id]) continue;
    is_reply_tag_[id] = !ends_reply && reply_tag.occurs_in(token.text);
    if (token.normalized) normalized.push_back({token, id});
  }
  normalized_ = AddedTokenFinder(std::move(normalized));
}

}  // namespace plait::text
