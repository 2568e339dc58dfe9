// Text that remembers who wrote each part of it. This is taint tracking: the marks follow a
// request's strings through the chat template, so that the tokenizer can tell a turn marker that
// the template wrote from one that a user merely spelled. llama.cpp's Jinja marks its input strings
// likewise.
#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::text {

// These go from the most trusted to the least.
enum class Author : std::uint8_t {
  chat_template,  // This includes what plait writes in a template's stead.
  assistant,      // The content and the reasoning of assistant messages.
  user,           // Everything else that a request holds.
};

// Who wrote a text, and which of a request's strings it is from, if a Trace has numbered them.
struct Origin {
  Origin(Author who = Author::chat_template, std::uint32_t number = 0)
      : author(who), source(number) {}
  bool operator==(const Origin&) const = default;

  Author author;
  std::uint32_t source;
};

// Wherever a function takes a `part`, that must be a view into the marked text's own string.
class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string text, Origin origin = {});
  bool operator==(const MarkedText&) const = default;

  const std::string& text() const { return text_; }
  Origin origin_of(std::string_view part) const;  // Returns that of its least trusted author.
  Author author_of(std::string_view part) const { return origin_of(part).author; }
  // Visits each stretch of the text that has one origin.
  void for_each_run(const std::function<void(std::string_view, Origin)>& visit) const;
  MarkedText copy_of(std::string_view part) const;
  MarkedText repaired() const;  // Has U+FFFD for bytes that are not UTF-8.
  std::size_t mark_bytes() const { return marks_.capacity() * sizeof(Mark); }

  void reserve(std::size_t bytes) { text_.reserve(bytes); }
  MarkedText& append(std::string_view text, Origin origin = {});
  MarkedText& append(const MarkedText& other) { return append(other, other.text_); }
  MarkedText& append(const MarkedText& other, std::string_view part);

 private:
  struct Mark {
    std::size_t begin;
    std::size_t end;
    Origin origin;

    bool operator==(const Mark&) const = default;
  };

  void for_each_run(std::string_view part, const auto& visit) const;

  std::string text_;
  std::vector<Mark> marks_;  // They are in order, and what they leave out is the template's.
};

}  // namespace plait::text
