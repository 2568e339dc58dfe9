// The names in a model's files that the user lets plait pass over.
#pragma once
#include <string_view>

namespace plait {

// Whether PLAIT_IGNORE, a list of patterns with commas between, names this setting or tensor. It is
// the cure for a model whose files the user cannot edit, such as one from the hub.
bool is_ignored_by_user(std::string_view name);

// Whether all of `text` matches `pattern`, in which a `*` stands for any text.
bool matches_wildcard(std::string_view pattern, std::string_view text);

}  // namespace plait
