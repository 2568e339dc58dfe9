// A message's content, which every protocol gives as a string or as a list of typed parts.
#pragma once
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "api/field.h"
#include "plait/chat.h"

namespace plait::api {

// Adds to the message whatever the part has for the model.
using PartReader = std::function<void(const Field& part, const std::string& type, Message& to)>;

// Adds to any content that the message has. Afterwards it has some, unless no part did.
void read_content(const Field& content, const PartReader& read_part, Message& to);
void add_text(Message& to, std::string_view text);  // A newline joins it to any text just before.
void append_line(std::optional<std::string>& text, std::string_view line);

[[noreturn]] void reject_media(const Field& part, std::string_view type);

}  // namespace plait::api
