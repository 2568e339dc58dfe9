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

// It is immutable, cheap to copy, and safe to use from any number of threads.
class ChatTemplate {
 public:
  // Finds a model's own, in chat_template.jinja or in the files of its processor or tokenizer.
  // It may have none. One that cannot be read or parsed logs a warning and fails only when it
  // is rendered, so that the model still serves raw completions.
  static std::optional<ChatTemplate> find(const std::filesystem::path& model_folder,
                                          const SpecialTokenTexts& tokens);

  // Does the same with the sources themselves. `tool_use` is for conversations that have tools.
  static std::optional<ChatTemplate> find(const std::optional<std::string>& standard,
                                          const std::optional<std::string>& tool_use,
                                          const SpecialTokenTexts& tokens);

  // These two throw an Error that gives the line if the template does not parse.
  static ChatTemplate from_file(const std::filesystem::path& path, const SpecialTokenTexts& tokens);
  static ChatTemplate from_source(std::string_view source, const SpecialTokenTexts& tokens);

  // Returns what transformers' apply_chat_template does, with a BOS if the template writes one.
  // But a conversation that the template would refuse, or lose a part of, is adapted to it first.
  // `now` is for templates that print the date. Every failure is a RequestError, on "tools",
  // "chat_template_kwargs" or "messages".
  std::string render(const Conversation& conversation, std::chrono::system_clock::time_point now =
                                                           std::chrono::system_clock::now()) const;

  // Gives the same text with its authors marked, which is what a prompt must be tokenized from.
  // Each image's marker is there exactly once, and has that image's mark.
  MarkedText render_marked(
      MarkedConversation conversation,
      std::chrono::system_clock::time_point now = std::chrono::system_clock::now(),
      const CallPrinter& print_calls = {}) const;

  // Adapts nothing, and so shows what the template itself does.
  std::string render_exact(
      const Conversation& conversation,
      std::chrono::system_clock::time_point now = std::chrono::system_clock::now()) const;

  bool mentions(std::string_view text) const;  // Searches the source of the default template.
  std::string sources() const;  // Returns the source of the default template, then that for tools.

 private:
  struct State;
  explicit ChatTemplate(State state);

  std::shared_ptr<const State> state_;
};

}  // namespace plait::text
