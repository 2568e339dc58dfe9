// A blob is a long JSON string of base64, or a data URL. The library's lexer would hold three
// copies of one, each with room to grow, so parse_json() takes them around it.
#pragma once
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace plait {

struct JsonBlob {
  std::size_t number;        // So many strings and keys come before it.
  std::string_view literal;  // What is between its quotes.

  std::string value() const;
};

std::vector<JsonBlob> find_blobs(std::string_view json);  // Takes any text, in linear time.
std::size_t blob_bytes(std::string_view json);            // Sums their literals.
bool is_blob(std::string_view value);

}  // namespace plait
