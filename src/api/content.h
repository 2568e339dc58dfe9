// A message's content, which every protocol gives as a string or as a list of typed parts.
#pragma once
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "api/field.h"

namespace plait::api {

// Gives a part's text, or nothing if it has none for the model.
using PartReader =
    std::function<std::optional<std::string>(const Field& part, const std::string& type)>;

std::string read_content(const Field& content, const PartReader& read_part);  // Joins by newlines.
void append_line(std::optional<std::string>& text, std::string_view line);

[[noreturn]] void reject_media(const Field& part, std::string_view type);

}  // namespace plait::api
