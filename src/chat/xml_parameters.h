// Arguments as Qwen3-Coder writes them: a tag for each, with strings unquoted. Only the schema
// tells the string "1" from the number.
#pragma once
#include <map>
#include <string>
#include <string_view>

#include "chat/tools.h"
#include "plait/request.h"

namespace plait::chat {

std::map<std::string, ValueEncoding, std::less<>> parameter_encodings(std::string_view schema);

// Returns the JSON for a value. One that does not fit its encoding becomes a string.
std::string parameter_json(std::string_view value, ValueEncoding encoding);

// Matches what stands between <function=...> and </function>. Where a schema cannot be enforced tag
// by tag, that is its JSON.
Constraint xml_parameters(const std::string& schema);

}  // namespace plait::chat
