#include "text/content_parts.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/error.h"

namespace plait::text {
namespace {

// Outside of a Trace, no other text has a source.
constexpr std::uint32_t kPartBreakSource = 1;
constexpr std::uint32_t kFirstImageSource = 2;

}  // namespace

MarkedText image_mark(std::size_t image, std::string_view text) {
  return MarkedText(std::string(text),
                    {Author::user, kFirstImageSource + static_cast<std::uint32_t>(image)});
}

std::optional<std::size_t> image_at(Origin origin) {
  if (origin.source < kFirstImageSource) return std::nullopt;
  return origin.source - kFirstImageSource;
}

std::vector<std::size_t> images_in(const MarkedText& text) {
  std::vector<std::size_t> images;
  text.for_each_run([&](std::string_view, Origin origin) {
    if (const auto image = image_at(origin)) images.push_back(*image);
  });
  return images;
}

MarkedText content_with_images(const Message& message, Author author, std::size_t first_image) {
  const std::string_view text = message.content ? std::string_view(*message.content) : "";
  MarkedText content;
  std::size_t done = 0;
  auto next_break = message.part_breaks.begin();
  const auto copy_up_to = [&](std::size_t end) {
    for (; next_break != message.part_breaks.end() && *next_break < end; ++next_break) {
      if (*next_break < done || text[*next_break] != '\n') continue;
      content.append(text.substr(done, *next_break - done), author);
      content.append("\n", {author, kPartBreakSource});
      done = *next_break + 1;
    }
    content.append(text.substr(done, end - done), author);
    done = end;
  };
  for (const auto& [image, offset] : message.images) {
    if (offset < done || offset > text.size()) {
      reject(image.field(), "{} has the offset {}, which must be from {} to {}.", image.field(),
             offset, done, text.size());
    }
    copy_up_to(offset);
    content.append(image_mark(first_image++));
  }
  copy_up_to(text.size());
  return content;
}

std::vector<ContentPart> parts_of(const MarkedText& content) {
  std::vector<ContentPart> parts;
  bool is_in_text = false;
  content.for_each_run([&](std::string_view run, Origin origin) {
    const bool is_text = origin.source == 0;
    const bool goes_on = std::exchange(is_in_text, is_text) && is_text;
    if (origin.source == kPartBreakSource) return;
    if (!goes_on) parts.push_back({.is_image = !is_text});
    parts.back().text.append(run, origin);
  });
  return parts;
}

MarkedText with_images_as(const MarkedText& content, std::string_view spelling) {
  MarkedText text;
  content.for_each_run([&](std::string_view run, Origin origin) {
    image_at(origin) ? text.append(spelling) : text.append(run, origin);
  });
  return text;
}

MarkedText take_images(MarkedText& content) {
  MarkedText images;
  MarkedText rest;
  for (const ContentPart& part : parts_of(content)) {
    if (!part.is_image && !rest.text().empty()) rest.append("\n", Author::user);
    (part.is_image ? images : rest).append(part.text);
  }
  if (!images.text().empty()) content = std::move(rest);
  return images;
}

std::size_t mark_images(MarkedText& prompt, std::string_view token,
                        const std::vector<std::size_t>& images) {
  MarkedText marked;
  marked.reserve(prompt.text().size());
  std::size_t found = 0;
  prompt.for_each_run([&](std::string_view run, Origin origin) {
    for (std::size_t at = 0;
         origin.author == Author::chat_template && (at = run.find(token)) != run.npos; ++found) {
      marked.append(run.substr(0, at));
      if (found < images.size()) marked.append(image_mark(images[found], token));
      run.remove_prefix(at + token.size());
    }
    marked.append(run, origin);
  });
  prompt = std::move(marked);
  return found;
}

}  // namespace plait::text
