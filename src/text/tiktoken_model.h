// Reads tiktoken's files, which have a line for each token: its bytes in base64, and its rank.
#pragma once
#include <cstdint>
#include <map>
#include <string_view>

#include "text/spec.h"

namespace plait::text {

// `words` is the pattern that finds words. `added` has the tokens that follow the file's, by id.
// Errors are clauses, for the caller to put after the file's name.
TokenizerSpec read_tiktoken_model(std::string_view lines, std::string_view words,
                                  const std::map<std::int64_t, AddedToken>& added);

}  // namespace plait::text
