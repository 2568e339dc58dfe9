// Renders a template with marker values, so that its delimiters can be read off between them.
#pragma once
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat_template.h"
#include "text/syntax/answer_syntax.h"

namespace plait::text {

class Probe {
 public:
  // No template has these words of its own accord.
  static constexpr const char* kNames[] = {"zqfirst", "zqsecond"};
  static constexpr const char* kIds[] = {"zqid00001", "zqid00002"};
  static constexpr const char* kContent = "zqcontent";
  static constexpr const char* kThought = "zqthought";

  Probe(const ChatTemplate& chat_template, const SpecialTexts& special);

  // Gives what the template prints after a question for this answer to it, or nothing if it fails.
  std::string print(Message answer) const;
  // The turn calls the first function, and then the second, with these arguments.
  Message calling(const std::vector<std::string>& arguments) const;

  std::string_view before_content() const { return before_content_; }
  std::string_view after_content() const { return after_content_; }
  std::string_view generation_prompt() const { return generation_prompt_; }

  // These two leave out what begins or ends any turn of the assistant.
  std::string_view without_turn_start(std::string_view text) const;
  std::string_view without_turn_end(std::string_view text) const;

  // Some templates print only a call's id, which their models make from the function's name.
  void put_names_in_ids() { has_names_in_ids_ = true; }

 private:
  std::string render(std::vector<Message> messages, bool add_generation_prompt) const;

  const ChatTemplate& template_;
  std::string tool_list_;  // Some templates print it after the question.
  std::string generation_prompt_;
  std::string before_content_;
  std::string after_content_;
  std::vector<std::string> turn_ends_;
  bool has_names_in_ids_ = false;
};

// Gives the texts before, between and after the markers, if they all come in that order.
std::optional<std::vector<std::string>> cut_at_markers(
    std::string_view text, const std::vector<std::string_view>& markers);

}  // namespace plait::text
