// A model's chat template, which turns a conversation into the text of a prompt.
#pragma once
#include <chrono>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "plait/chat.h"
#include "text/marked_conversation.h"

namespace plait::text {

// Texts by the names that templates know them under: "bos_token", "eos_token", ...
using SpecialTokenTexts = std::map<std::string, std::string>;

// Immutable, cheap to copy, and safe to use from any number of threads.
class ChatTemplate {
 public:
  // A model's own: from chat_template.jinja, else chat_template.json, else tokenizer_config.json.
  // Empty if it has none. One that cannot be read or parsed logs a warning and fails only when it
  // is rendered, so that the model still serves raw completions.
  static std::optional<ChatTemplate> find(const std::filesystem::path& model_folder,
                                          const SpecialTokenTexts& tokens);

  // The same, from the sources themselves. `tool_use` is for conversations that have tools.
  static std::optional<ChatTemplate> find(const std::optional<std::string>& standard,
                                          const std::optional<std::string>& tool_use,
                                          const SpecialTokenTexts& tokens);

  // These two throw an Error that gives the line if the template does not parse.
  static ChatTemplate from_file(const std::filesystem::path& path, const SpecialTokenTexts& tokens);
  static ChatTemplate from_source(std::string_view source, const SpecialTokenTexts& tokens);

  // The text that transformers' apply_chat_template gives, BOS included if the template writes
  // one. `now` is for templates that print the date. Every failure is a RequestError, on "tools",
  // "chat_template_kwargs" or "messages".
  std::string render(const Conversation& conversation, std::chrono::system_clock::time_point now =
                                                           std::chrono::system_clock::now()) const;

  // Gives the same text with its authors marked, which is what a prompt must be tokenized from.
  MarkedText render_marked(
      MarkedConversation conversation,
      std::chrono::system_clock::time_point now = std::chrono::system_clock::now()) const;

  bool mentions(std::string_view text) const;  // Searches the source of the default template.
  std::string sources() const;  // Returns the source of the default template, then that for tools.

 private:
  struct State;
  explicit ChatTemplate(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace plait::text
