// How an MLC model chats: its conv_template, and what ends a reply.
#pragma once
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/types.h"

namespace plait::formats::mlc {

// Returns Jinja that makes the prompt that MLC would. `spell` gives the text of a token. Returns
// nothing if the file only names its template, as early ones do.
std::optional<std::string> make_chat_template(const std::filesystem::path& chat_config,
                                              const std::function<std::string(TokenId)>& spell);

struct Stops {
  std::vector<TokenId> ids;  // Some files list ordinary tokens here by mistake.
  std::vector<std::string> texts;
};

Stops read_stops(const std::filesystem::path& chat_config);

}  // namespace plait::formats::mlc
