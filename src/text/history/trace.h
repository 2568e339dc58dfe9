// Follows a request's strings through one rendering, to tell whether the template printed them all.
//
// Each string gets a number, which its marks carry into the output. So a text is found however the
// template escapes it, and is never mistaken for an equal one elsewhere.
#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/marked_text.h"

namespace plait::text::history {

// Templates cut or refuse texts in which they find certain tags. A hidden tag is printed as it is,
// but the template cannot find it.
enum class HiddenTags {
  in_calls,          // Only those in calls that were written out as an assistant's text.
  outside_thinking,  // All, but for those of an assistant's text that opens with its thinking.
  all,
};

// What a template's source says of the texts that it treats specially.
class TemplateWords {
 public:
  explicit TemplateWords(std::string_view source);

  const std::string& source() const { return source_; }
  bool quotes(std::string_view word) const;
  bool is_switch(std::string_view word) const;  // Such as "/no_think", which it may remove.
  bool opens_with_known_tag(std::string_view text) const;

 private:
  std::string source_;
  std::vector<std::string> switches_;
};

class Trace {
 public:
  Trace(const TemplateWords& words, HiddenTags hidden) : words_(words), hidden_(hidden) {}

  // Each of these returns the text to give to the template.
  MarkedText required(std::string text);
  MarkedText content(const MarkedText& text, bool is_assistants);
  MarkedText reasoning(const MarkedText& text);  // It is the template's right to drop this.

  // Says that a content, and the name of a call, belong to one turn. Both are results of the above.
  void note_text_beside_call(const MarkedText& content, const MarkedText& name);

  // Turns the template's output into the prompt. A text that it dropped from beside a call is put
  // before `call_opener`, if that is not empty.
  MarkedText finish(const MarkedText& output, std::string_view call_opener);
  std::size_t lost_bytes() const;  // Call it after finish().

 private:
  struct Source {
    std::size_t needed = 0;  // White space is not counted, here or below.
    bool hides_tags = false;
    std::size_t printed = 0;
    std::size_t first_at = std::string::npos;
  };
  struct TextBesideCall {
    MarkedText content;
    std::uint32_t name;
  };

  MarkedText follow(const MarkedText& text, Author hidden_from);
  std::size_t needed_bytes(std::string_view text) const;

  const TemplateWords& words_;
  HiddenTags hidden_;
  std::vector<Source> sources_ = {{}};  // The number 0 is for all that is not followed.
  std::vector<TextBesideCall> beside_calls_;
};

}  // namespace plait::text::history
