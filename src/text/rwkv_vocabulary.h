// The vocabulary of RWKV World, whose tokens are strings of bytes, in each kind of file.
// Errors are clauses, for the caller to put after the file's name.
#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "text/spec.h"

namespace plait::text {

// Each gives the bytes of the tokens by id. An id without a token has none.
// A line is `ID LITERAL LENGTH`, or only a literal if ids count the lines. Literals are Python's.
std::vector<std::string> read_rwkv_lines(std::string_view text);
std::vector<std::string> read_rwkv_message_pack(std::string_view bytes);  // MLC's tokenizer_model.
// GGUF files hold what is between the quotes of each literal of bytes.
std::vector<std::string> unescape_rwkv_tokens(const std::vector<std::string>& tokens);

// Token 0 is always special, and both starts and ends a text. It is spelled `first_token`.
TokenizerSpec make_rwkv_spec(std::vector<std::string> tokens, const std::string& first_token);

}  // namespace plait::text
