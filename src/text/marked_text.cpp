#include "text/marked_text.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace plait::text {

MarkedText::MarkedText(std::string text, Author author) : text_(std::move(text)) {
  if (author != Author::chat_template && !text_.empty()) marks_ = {{0, text_.size(), author}};
}

// Calls `visit(run, author)` for each stretch of the part that has one author.
void MarkedText::for_each_run(std::string_view part, const auto& visit) const {
  if (part.empty()) return;
  auto at = static_cast<std::size_t>(part.data() - text_.data());
  PLAIT_CHECK(at < text_.size() && part.size() <= text_.size() - at);
  const std::size_t end = at + part.size();
  const auto visit_up_to = [&](std::size_t stop, Author author) {
    if (stop <= at) return;
    visit(std::string_view(text_).substr(at, stop - at), author);
    at = stop;
  };
  for (auto mark = std::ranges::upper_bound(marks_, at, {}, &Mark::end);
       mark != marks_.end() && mark->begin < end; ++mark) {
    visit_up_to(mark->begin, Author::chat_template);
    visit_up_to(std::min(mark->end, end), mark->author);
  }
  visit_up_to(end, Author::chat_template);
}

Author MarkedText::author_of(std::string_view part) const {
  Author result = Author::chat_template;
  for_each_run(part, [&](std::string_view, Author author) { result = std::max(result, author); });
  return result;
}

MarkedText MarkedText::copy_of(std::string_view part) const {
  MarkedText copy;
  copy.reserve(part.size());
  copy.append(*this, part);
  return copy;
}

MarkedText MarkedText::repaired() const {
  MarkedText copy;
  copy.reserve(text_.size());
  for_each_run(
      text_, [&](std::string_view run, Author author) { copy.append(utf8::repair(run), author); });
  return copy;
}

MarkedText& MarkedText::append(std::string_view text, Author author) {
  const std::size_t begin = text_.size();
  text_ += text;
  if (author == Author::chat_template || text.empty()) return *this;
  if (!marks_.empty() && marks_.back().end == begin && marks_.back().author == author) {
    marks_.back().end = text_.size();
  } else {
    marks_.push_back({begin, text_.size(), author});
  }
  return *this;
}

MarkedText& MarkedText::append(const MarkedText& other, std::string_view part) {
  other.for_each_run(part, [&](std::string_view run, Author author) { append(run, author); });
  return *this;
}

}  // namespace plait::text
