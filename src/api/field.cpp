#include "api/field.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/json.h"
#include "base/json_blobs.h"
#include "base/json_writer.h"
#include "base/memory_ledger.h"
#include "base/units.h"

namespace plait::api {
namespace {

constexpr std::int64_t kMaxDocumentBytes = 32 * kMiB;
// A text is copied by the parser, into the typed request, and on the way to the template. A blob is
// likely an image, so it pays for all but the first only if it is read as a text.
constexpr size_t kTextCopies = 5;

// Some clients write every number with a point, so 5.0 counts.
bool is_whole(const Json& value) {
  return value.is_number() && value.get<double>() == std::trunc(value.get<double>());
}

bool is_int(const Json& value) {
  return is_whole(value) && std::abs(value.get<double>()) <= std::numeric_limits<int>::max();
}

std::string describe(const Json& value) {
  if (value.is_array()) return value.empty() ? "an empty array" : "an array";
  if (value.is_object()) return "an object";
  if (value.is_string()) {
    constexpr size_t kMaxWordBytes = 80;  // A longer one may be the bytes of a file.
    const std::string_view text = value.get_ref<const std::string&>();
    const bool is_file = text.size() > kMaxWordBytes && text.find(' ') > kMaxWordBytes;
    return is_file ? "a long string" : "the string " + excerpt(text);
  }
  return dump_json(value);
}

size_t blob_bytes_in(const Json& value) {
  if (value.is_string()) {
    const std::string& text = value.get_ref<const std::string&>();
    return is_blob(text) ? text.size() : 0;
  }
  size_t bytes = 0;
  if (value.is_structured()) {
    for (const Json& item : value) bytes += blob_bytes_in(item);
  }
  return bytes;
}

std::unique_ptr<const Json> parse_body(std::string_view text) {
  const size_t blobs = blob_bytes(text);
  WorkingMemory::take(kTextCopies * (text.size() - blobs) + blobs);
  try {
    return std::make_unique<const Json>(parse_json(text, "The request body", kMaxDocumentBytes));
  } catch (const Error& error) {
    throw RequestError("", error.what());
  }
}

}  // namespace

Field::Field(const Json* value, std::string path)
    : value_(value && !value->is_null() ? value : nullptr), path_(std::move(path)) {}

bool Field::is_string() const { return value_ && value_->is_string(); }
bool Field::is_array() const { return value_ && value_->is_array(); }
bool Field::is_object() const { return value_ && value_->is_object(); }

bool Field::is_token_list() const {
  return is_array() && !value_->empty() && value_->front().is_number();
}

bool Field::is_unset() const {
  if (!value_) return true;
  if (value_->is_boolean()) return !value_->get<bool>();
  if (value_->is_number()) return value_->get<double>() == 0;
  return is_string() ? value_->get_ref<const std::string&>().empty() : value_->empty();
}

template <>
bool Field::as() const {
  if (!value_ || !value_->is_boolean()) reject_as_not("true or false");
  return value_->get<bool>();
}

template <>
int Field::as() const {
  if (!value_ || !is_whole(*value_)) reject_as_not("an integer");
  if (!is_int(*value_)) reject_as_not("an integer of at most 32 bits");
  return value_->get<int>();
}

template <>
std::uint64_t Field::as() const {
  if (!value_ || !is_whole(*value_)) reject_as_not("an integer");
  if (value_->is_number_unsigned()) return value_->get<std::uint64_t>();
  if (value_->is_number_float() && std::abs(value_->get<double>()) >= 0x1p63) {
    reject_as_not("an integer of at most 64 bits");
  }
  return value_->get<std::int64_t>();
}

template <>
float Field::as() const {
  if (!value_ || !value_->is_number()) reject_as_not("a number");
  if (std::abs(value_->get<double>()) > std::numeric_limits<float>::max()) {
    reject_as_not("a number in the range of a 32-bit float");
  }
  return value_->get<float>();
}

std::string_view Field::view() const {
  if (!is_string()) reject_as_not("a string");
  return value_->get_ref<const std::string&>();
}

template <>
std::string Field::as() const {
  const std::string_view text = view();
  if (is_blob(text)) WorkingMemory::take((kTextCopies - 1) * text.size());
  return std::string(text);
}

template <>
std::vector<TokenId> Field::as() const {
  if (!is_array()) reject_as_not("an array of token ids");
  std::vector<TokenId> tokens;
  tokens.reserve(value_->size());
  for (const Json& item : *value_) {
    if (!is_int(item)) (*this)[tokens.size()].reject_as_not("a token id");
    tokens.push_back(item.get<TokenId>());
  }
  return tokens;
}

size_t Field::size() const {
  if (value_ && !is_array()) reject_as_not("an array");
  return value_ ? value_->size() : 0;
}

Field Field::operator[](size_t index) const {
  return {index < size() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index)};
}

Field Field::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  if (!value_) return {nullptr, std::move(path)};
  if (!is_object()) reject_as_not("an object");
  const auto found = value_->find(std::string(key));
  return {found == value_->end() ? nullptr : &*found, std::move(path)};
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> members;
  if (!value_) return members;
  if (!is_object()) reject_as_not("an object");
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    // A key that the client chose is no field's name.
    if (!value.is_null()) members.emplace_back(key, Field(&value, path_));
  }
  return members;
}

std::string Field::json() const {
  if (!value_) return "";
  WorkingMemory::take((kTextCopies - 1) * blob_bytes_in(*value_));
  return dump_json(*value_);
}

void Field::reject_as_not(std::string_view expected) const {
  if (!value_) reject(path_, "{} is missing. It must be {}.", path_, expected);
  reject(path_, "{} must be {}, not {}.", path_, expected, describe(*value_));
}

Body::Body(std::string_view text) : json_(parse_body(text)) {
  if (!json_->is_object()) {
    reject("", "The request body must be a JSON object, not {}.", describe(*json_));
  }
}

Body::~Body() = default;

Field Body::operator[](std::string_view key) {
  read_keys_.push_back(key);
  return Field(json_.get(), "")[key];
}

std::vector<std::string> Body::unread_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : json_->get_ref<const Json::object_t&>()) {
    if (!value.is_null() && std::ranges::count(read_keys_, key) == 0) keys.push_back(key);
  }
  return keys;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMax = 60;
  return json_string(text.substr(0, kMax)) + (text.size() > kMax ? "..." : "");
}

}  // namespace plait::api
