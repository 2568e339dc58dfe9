// The list of a repository's files at one commit.
#pragma once
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace plait::formats::hub {

// Maps each file's path to its checksum, which is empty if the hub hides it.
using Listing = std::map<std::string, std::string, std::less<>>;

// Reads one page of the reply to /api/models/NAME/tree/COMMIT, or a file of the `trees` folder in
// huggingface_hub's cache. Gives nothing if the text is neither.
std::optional<Listing> parse_listing(std::string_view text);

std::string dump_listing(const Listing& listing);  // parse_listing() reads this too.

}  // namespace plait::formats::hub
