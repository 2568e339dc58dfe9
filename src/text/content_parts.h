// Images in marked text. Each is a run of its own, whose origin says which image it is. So it goes
// wherever a repair moves the text around it, and no user can spell one.
#pragma once
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plait/chat.h"
#include "text/marked_text.h"

namespace plait::text {

// How a model's prompts say where an image is, before its processor expands that.
struct ImageMarker {
  std::string token;    // What a template writes for an image part, such as "<image>".
  std::string in_text;  // What goes into the content if it takes no parts. It has the token once.
};

// `image` counts the conversation's images. `text` must not be empty.
MarkedText image_mark(std::size_t image, std::string_view text = "\xEF\xBF\xBC");
std::optional<std::size_t> image_at(Origin origin);
std::vector<std::size_t> images_in(const MarkedText& text);

// The content of a message that has images, which are numbered from `first_image`. Throws a
// RequestError for an offset that is out of place.
MarkedText content_with_images(const Message& message, Author author, std::size_t first_image);

struct ContentPart {
  MarkedText text;  // An image has its mark.
  bool is_image = false;
};
std::vector<ContentPart> parts_of(const MarkedText& content);

MarkedText with_images_as(const MarkedText& content, std::string_view spelling);
MarkedText take_images(MarkedText& content);  // A newline parts the texts that one stood between.

// Turns each token that the template wrote into the mark of the next of `images`. Gives how many
// there were. The prompt is of no use unless that is one for each.
std::size_t mark_images(MarkedText& prompt, std::string_view token,
                        const std::vector<std::size_t>& images);

}  // namespace plait::text
