#include "base/json_writer.h"

// RapidJSON 1.1 adds an offset to a null pointer to learn that its stack has no room yet.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/writer.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/utf8.h"

namespace plait {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON chooses these names.
struct StringOutput {
  using Ch = char;
  void Put(char byte) const { *text += byte; }
  static void Flush() {}

  std::string* text;
};

struct Utf8WithoutLineBreaks : rapidjson::UTF8<> {
  static void EncodeUnsafe(StringOutput& out, unsigned code) {
    if (code == 0x85 || code == 0x2028 || code == 0x2029) {
      *out.text += fmt::format("\\u{:04x}", code);
    } else {
      Encode(out, code);
    }
  }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace

struct JsonWriter::State {
  explicit State(std::string& out) : output{&out} {}

  // Has the writer count a value and put its separator, so that the text can be appended whole.
  std::string& start_raw_value(rapidjson::Type type = rapidjson::kObjectType) {
    writer.RawValue("", 0, type);
    return *output.text;
  }

  StringOutput output;
  rapidjson::CrtAllocator allocator;
  rapidjson::Writer<StringOutput, rapidjson::UTF8<>, Utf8WithoutLineBreaks> writer{output,
                                                                                   &allocator};
};

JsonWriter::JsonWriter(std::string& out) : state_(std::make_unique<State>(out)) {}
JsonWriter::~JsonWriter() = default;

void JsonWriter::value(std::string_view text) {
  // Keys and ids, which are most of a streamed chunk, need no escapes and are copied whole.
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    (state_->start_raw_value(rapidjson::kStringType) += '"').append(text) += '"';
    return;
  }
  if (!utf8::is_valid(text)) return value(utf8::repair(text));
  if (text.size() > UINT32_MAX) fail("A text of {} bytes is too long for JSON.", text.size());
  state_->writer.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
}

void JsonWriter::value(std::nullptr_t) { state_->writer.Null(); }
void JsonWriter::value(bool flag) { state_->writer.Bool(flag); }

// RapidJSON would widen the float to a double, and so print twice the digits.
void JsonWriter::value(float number) {
  if (!std::isfinite(number)) return value(nullptr);
  std::array<char, 32> digits{};
  raw({digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr});
}

void JsonWriter::value(const JsonArray& items) {
  array([&] { raw(items.items_); });
}

void JsonWriter::raw(std::string_view json) { state_->start_raw_value() += json; }

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  return *this;
}

void JsonWriter::begin_object() { state_->writer.StartObject(); }
void JsonWriter::end_object() { state_->writer.EndObject(); }
void JsonWriter::begin_array() { state_->writer.StartArray(); }
void JsonWriter::end_array() { state_->writer.EndArray(); }
void JsonWriter::signed_integer(std::int64_t number) { state_->writer.Int64(number); }
void JsonWriter::unsigned_integer(std::uint64_t number) { state_->writer.Uint64(number); }

JsonWriter JsonArray::add() {
  if (!items_.empty()) items_ += ',';
  return JsonWriter(items_);
}

std::string json_string(std::string_view text) {
  std::string out;
  JsonWriter(out).value(text);
  return out;
}

}  // namespace plait
