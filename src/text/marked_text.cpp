#include "text/marked_text.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"

namespace plait::text {

MarkedText::MarkedText(std::string text, Origin origin) : text_(std::move(text)) {
  if (origin.author != Author::chat_template && !text_.empty())
    marks_ = {{0, text_.size(), origin}};
}

// Calls `visit(run, origin)` for each stretch of the part that has one origin.
void MarkedText::for_each_run(std::string_view part, const auto& visit) const {
  if (part.empty()) return;
  auto at = static_cast<std::size_t>(part.data() - text_.data());
  PLAIT_CHECK(at < text_.size() && part.size() <= text_.size() - at);
  const std::size_t end = at + part.size();
  const auto visit_up_to = [&](std::size_t stop, Origin origin) {
    if (stop <= at) return;
    visit(std::string_view(text_).substr(at, stop - at), origin);
    at = stop;
  };
  for (auto mark = std::ranges::upper_bound(marks_, at, {}, &Mark::end);
       mark != marks_.end() && mark->begin < end; ++mark) {
    visit_up_to(mark->begin, Author::chat_template);
    visit_up_to(std::min(mark->end, end), mark->origin);
  }
  visit_up_to(end, Author::chat_template);
}

void MarkedText::for_each_run(const std::function<void(std::string_view, Origin)>& visit) const {
  for_each_run(text_, visit);
}

Origin MarkedText::origin_of(std::string_view part) const {
  Origin result;
  for_each_run(part, [&](std::string_view, Origin origin) {
    if (origin.author > result.author) result = origin;
  });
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
      text_, [&](std::string_view run, Origin origin) { copy.append(utf8::repair(run), origin); });
  return copy;
}

MarkedText& MarkedText::append(std::string_view text, Origin origin) {
  const std::size_t begin = text_.size();
  text_ += text;
  if (origin.author == Author::chat_template || text.empty()) return *this;
  if (!marks_.empty() && marks_.back().end == begin && marks_.back().origin == origin) {
    marks_.back().end = text_.size();
  } else {
    marks_.push_back({begin, text_.size(), origin});
  }
  return *this;
}

MarkedText& MarkedText::append(const MarkedText& other, std::string_view part) {
  other.for_each_run(part, [&](std::string_view run, Origin origin) { append(run, origin); });
  return *this;
}

}  // namespace plait::text
