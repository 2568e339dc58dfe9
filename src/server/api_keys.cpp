#include "server/api_keys.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/ascii.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

namespace plait::server {
namespace {

// The time depends on the length of `given` alone, and not on how much of it is right.
bool is_the_key(std::string_view given, std::string_view key) {
  volatile size_t differences = given.size() ^ key.size();
  for (size_t at = 0; at < given.size(); ++at) {
    differences = differences | static_cast<unsigned char>(given[at] ^ key[at % key.size()]);
  }
  return differences == 0;
}

std::string_view bearer_token(const http::RequestHeader& header) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = header.field("Authorization");
  if (!starts_ignoring_case(value, kScheme)) return {};
  return trim(value.substr(kScheme.size()));
}

std::string_view without_comment(std::string_view line) {
  if (line.starts_with('#')) return {};
  return trim(line.substr(0, std::min(line.find(" #"), line.find("\t#"))));
}

// A section, a rule or a column's title would be a key that anyone can guess.
bool is_heading(std::string_view line, bool is_first) {
  constexpr std::array kTitles = {"key", "apikey", "token"};
  std::string word;
  for (const unsigned char byte : line) {
    if (std::isalnum(byte) != 0) word += static_cast<char>(std::tolower(byte));
  }
  if (word.empty() || line.ends_with(':') || (line.starts_with('[') && line.ends_with(']'))) {
    return true;
  }
  if (word.ends_with('s')) word.pop_back();
  return is_first && std::ranges::count(kTitles, word) > 0;
}

}  // namespace

bool can_be_sent(std::string_view key) {
  return std::ranges::all_of(key, [](char byte) { return byte > ' ' && byte <= '~'; });
}

std::vector<std::string> parse_key_file(std::string_view text, std::string_view name) {
  std::vector<std::string> keys;
  int number = 0;
  for (const std::string_view line : split(text, text.find('\n') == text.npos ? '\r' : '\n')) {
    ++number;
    const std::string_view key = without_comment(trim(line));
    if (key.empty()) continue;
    // A list or a quoted key would otherwise be taken whole, and match nothing that clients send.
    if (!can_be_sent(key) || key.find_first_of(",;\"'") != key.npos) {
      fail<UsageError>(
          "Line {} of {} has a space, a comma, a semicolon, a quote or a character outside ASCII. "
          "Put one bare key on each line, and any remark after a #.",
          number, name);
    }
    // Base64 has = only at its end.
    if (is_heading(key, keys.empty()) || key.find('=') < key.find_last_not_of('=')) {
      fail<UsageError>(
          "Line {} of {} looks like a heading, or like NAME=VALUE. Put one bare key on each line, "
          "and any remark after a #.",
          number, name);
    }
    keys.emplace_back(key);
  }
  if (keys.empty()) fail<UsageError>("{} has no API key. Put one on each line.", name);
  return keys;
}

std::vector<std::string> read_key_file(const std::filesystem::path& path) {
  try {
    return parse_key_file(read_text_file(path), path.string());
  } catch (const Error& error) {
    fail<UsageError>("--api-key-file: {}", error.what());
  }
}

bool has_a_key(const http::RequestHeader& header) {
  return !bearer_token(header).empty() || !header.field("x-api-key").empty();
}

// Anthropic's clients may send both fields. Every key is tried, so the time tells nothing.
std::optional<std::string> owner_of(const http::RequestHeader& header,
                                    std::span<const std::string> keys) {
  constexpr size_t kMaxWorkBytes = 1 << 20;
  const std::string* found = nullptr;
  for (const std::string_view given : {header.field("x-api-key"), bearer_token(header)}) {
    for (const std::string& key : keys) {
      // A long header must not cost its length again for each of many keys.
      const bool is_hopeless =
          given.size() * keys.size() > kMaxWorkBytes && given.size() > key.size();
      if (!is_hopeless && is_the_key(given, key)) found = &key;
    }
  }
  if (found == nullptr) return std::nullopt;
  return fmt::format("{:016x}", xxh3(*found));
}

}  // namespace plait::server
