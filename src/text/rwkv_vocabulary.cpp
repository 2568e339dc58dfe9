#include "text/rwkv_vocabulary.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "text/byte_spelling.h"

namespace plait::text {
namespace {

constexpr std::uint32_t kMaxWorldTokens = 1 << 20;
constexpr size_t kMaxWorldTokenBytes = 512;  // Each token of a text may look this far ahead.

std::optional<std::uint32_t> whole_number(std::string_view digits, int base = 10) {
  std::uint32_t number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number, base);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

// In a literal of text, unlike one of bytes, \xNN is a character.
std::optional<std::string> unescape_python(std::string_view body, bool is_bytes) {
  constexpr std::string_view kLetters = "tnr\\'\"";
  constexpr std::string_view kMeanings = "\t\n\r\\'\"";
  std::string bytes;
  for (size_t at = 0; at < body.size(); ++at) {
    if (body[at] != '\\') {
      bytes += body[at];
      continue;
    }
    const char letter = ++at < body.size() ? body[at] : '\0';
    if (const size_t index = kLetters.find(letter); index != kLetters.npos) {
      bytes += kMeanings[index];
      continue;
    }
    const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (digits == 0 || (is_bytes && digits > 2) || at + digits >= body.size()) return std::nullopt;
    const auto code = whole_number(body.substr(at + 1, digits), 16);
    if (!code) return std::nullopt;
    if (is_bytes) bytes += static_cast<char>(*code);
    if (!is_bytes) utf8::append(bytes, *code);
    at += digits;
  }
  return bytes;
}

std::optional<std::string> parse_python_literal(std::string_view literal) {
  const bool is_bytes = literal.starts_with('b');
  literal.remove_prefix(is_bytes ? 1 : 0);
  if (literal.size() < 2 || literal.front() != literal.back() ||
      (literal.front() != '\'' && literal.front() != '"')) {
    return std::nullopt;
  }
  return unescape_python(literal.substr(1, literal.size() - 2), is_bytes);
}

void put_world_token(std::vector<std::string>& tokens, std::uint32_t id, std::string bytes) {
  if (id >= kMaxWorldTokens) fail("it has the id {}, and the limit is {}", id, kMaxWorldTokens - 1);
  if (id >= tokens.size()) tokens.resize(id + 1);
  if (!tokens[id].empty()) fail("two tokens have the id {}", id);
  tokens[id] = std::move(bytes);
}

// Reads the few kinds of MessagePack that a map from ids to bytes takes.
class MessagePackReader {
 public:
  explicit MessagePackReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(size_t count) {
    if (count > rest_.size()) fail("it is cut short; download it again");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  // Types come in runs, whose numbers take `narrowest` bytes and then twice as many, up to 4.
  // `small` types, from `first_small` on, hold their own number.
  std::uint32_t number(std::uint32_t first_type, size_t narrowest, std::uint32_t first_small = 0,
                       std::uint32_t small = 0) {
    const std::uint32_t type = big_endian(1);
    if (type - first_small < small) return type - first_small;
    const std::uint32_t step = type - first_type;
    if (step > 2 || narrowest << step > 4) fail("it is not a map from ids to bytes in MessagePack");
    return big_endian(narrowest << step);
  }

 private:
  std::uint32_t big_endian(size_t count) {
    std::uint32_t value = 0;
    for (const char byte : take(count)) value = value << 8 | static_cast<unsigned char>(byte);
    return value;
  }

  std::string_view rest_;
};

}  // namespace

std::vector<std::string> read_rwkv_lines(std::string_view text) {
  std::vector<std::string> tokens;
  for (std::uint32_t index = 0; !text.empty(); ++index) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (line.empty()) continue;
    const size_t first_space = line.find(' ');
    const size_t last_space = line.rfind(' ');
    const auto id = whole_number(line.substr(0, first_space));
    const auto bytes = parse_python_literal(
        id && first_space < last_space ? line.substr(first_space + 1, last_space - first_space - 1)
                                       : line);
    if (!bytes || (id && whole_number(line.substr(last_space + 1)) != bytes->size())) {
      fail("line {} is not an id, a quoted token and its length", index + 1);
    }
    put_world_token(tokens, id.value_or(index), *bytes);
  }
  return tokens;
}

std::vector<std::string> read_rwkv_message_pack(std::string_view bytes) {
  constexpr std::uint32_t kSmallMap = 0x80;
  constexpr std::uint32_t kBytes8 = 0xC4;
  constexpr std::uint32_t kUnsigned8 = 0xCC;
  constexpr std::uint32_t kMap16 = 0xDE;
  MessagePackReader reader(bytes);
  const std::uint32_t count = reader.number(kMap16, 2, kSmallMap, 16);
  if (count > kMaxWorldTokens) fail("it has over {} tokens", kMaxWorldTokens);
  std::vector<std::string> tokens;
  for (std::uint32_t entry = 0; entry < count; ++entry) {
    const std::uint32_t id = reader.number(kUnsigned8, 1, 0, 128);
    put_world_token(tokens, id, std::string(reader.take(reader.number(kBytes8, 1))));
  }
  return tokens;
}

std::vector<std::string> unescape_rwkv_tokens(const std::vector<std::string>& tokens) {
  std::vector<std::string> unescaped;
  for (const std::string& token : tokens) {
    const auto bytes = unescape_python(token, true);
    if (!bytes) fail("token {} has a wrong escape", unescaped.size());
    unescaped.push_back(*bytes);
  }
  return unescaped;
}

TokenizerSpec make_rwkv_spec(std::vector<std::string> tokens, const std::string& first_token) {
  while (!tokens.empty() && tokens.back().empty()) tokens.pop_back();
  if (tokens.size() < 2) fail("the vocabulary is empty");
  if (first_token.empty() || !utf8::is_valid(first_token)) fail("token 0 has no spelling");
  for (size_t id = 1; id < tokens.size(); ++id) {
    const std::string bytes = std::exchange(tokens[id], {});
    if (bytes.size() > kMaxWorldTokenBytes)
      fail("token {} has over {} bytes", id, kMaxWorldTokenBytes);
    spell_bytes(bytes, tokens[id]);
  }
  tokens[0] = first_token;
  TokenizerSpec spec;
  spec.added_tokens = {{.text = first_token, .special = true}};
  spec.pre_tokenizer.emplace_back(step::SpellBytes{});
  spec.bpe.vocabulary = Vocabulary(std::vector<std::string_view>(tokens.begin(), tokens.end()));
  spec.takes_longest_match = true;
  spec.decoding = {.spelled_bytes = true, .plain_added_tokens = true};
  for (const char* role : {"bos_token", "eos_token"}) spec.named_tokens[role] = first_token;
  return spec;
}

}  // namespace plait::text
