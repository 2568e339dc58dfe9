#include "base/json_blobs.h"

#include <array>
#include <charconv>

namespace plait {
namespace {

constexpr std::size_t kMinBlobBytes = 4096;

constexpr auto kIsBlobSign = [] {
  std::array<bool, 256> table{};
  for (const unsigned char sign : std::string_view(
           "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=-_:;,.%")) {
    table[sign] = true;
  }
  return table;
}();

std::string_view take_blob_signs(std::string_view& text) {
  const bool* const is_sign = kIsBlobSign.data();
  const char* const begin = text.data();
  const char* end = begin;
  for (const char* const last = begin + text.size();
       end != last && is_sign[static_cast<unsigned char>(*end)];) {
    ++end;
  }
  const std::string_view signs = text.substr(0, end - begin);
  text.remove_prefix(signs.size());
  return signs;
}

// JSON writers variously escape "/", "+" and "=", and base64 may come in lines. Gives 0 for
// anything else, and then leaves the text as it is.
char take_blob_escape(std::string_view& text) {
  constexpr std::size_t kLongBytes = 6;
  if (text.size() < 2 || text[0] != '\\') return 0;
  if (text[1] == '/' || text[1] == 'n' || text[1] == 'r') {
    const char sign = text[1] == '/' ? '/' : text[1] == 'n' ? '\n' : '\r';
    text.remove_prefix(2);
    return sign;
  }
  unsigned char code = 0;
  if (text.size() < kLongBytes || !text.starts_with("\\u00")) return 0;
  const char* const end = text.data() + kLongBytes;
  if (std::from_chars(end - 2, end, code, 16).ptr != end || !kIsBlobSign[code]) return 0;
  text.remove_prefix(kLongBytes);
  return static_cast<char>(code);
}

}  // namespace

std::string JsonBlob::value() const {
  std::string text;
  text.reserve(literal.size());
  for (std::string_view rest = literal; !rest.empty();) {
    const std::string_view plain = rest.substr(0, rest.find('\\'));
    text += plain;
    rest.remove_prefix(plain.size());
    if (!rest.empty()) text += take_blob_escape(rest);
  }
  return text;
}

std::vector<JsonBlob> find_blobs(std::string_view json) {
  std::vector<JsonBlob> blobs;
  for (std::size_t number = 0; json.size() > kMinBlobBytes; ++number) {
    const std::size_t quote = json.find('"');
    if (quote == json.npos) break;
    json.remove_prefix(quote + 1);
    const std::string_view start = json;
    std::size_t bytes = take_blob_signs(json).size();
    while (take_blob_escape(json) != 0) bytes += 1 + take_blob_signs(json).size();
    if (bytes >= kMinBlobBytes && json.starts_with('"')) {
      blobs.push_back({number, start.substr(0, start.size() - json.size())});
    }
    std::size_t end = 0;
    while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
    if (end >= json.size()) break;
    json.remove_prefix(end + 1);
  }
  return blobs;
}

std::size_t blob_bytes(std::string_view json) {
  std::size_t bytes = 0;
  for (const JsonBlob& blob : find_blobs(json)) bytes += blob.literal.size();
  return bytes;
}

bool is_blob(std::string_view value) {
  if (value.size() < kMinBlobBytes) return false;
  for (take_blob_signs(value); value.starts_with('\n') || value.starts_with('\r');
       take_blob_signs(value)) {
    value.remove_prefix(1);
  }
  return value.empty();
}

}  // namespace plait
