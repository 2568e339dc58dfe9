#include "base/json.h"

#include <span>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/json_blobs.h"
#include "base/memory_ledger.h"
#include "base/units.h"
#include "base/utf8.h"

namespace plait {
namespace {

// These sizes include the allocator's overhead, and the spare room of a growing array.
constexpr std::int64_t kValueBytes = 32;
constexpr std::int64_t kAllocationBytes = 64;  // A string, an array or an object adds this.
constexpr std::int64_t kKeyBytes = 160;

// The library's own builder has no depth limit, and searches an object's keys for each new one.
class DocumentBuilder {
 public:
  // The text has an empty string in the place of each of the blobs.
  DocumentBuilder(std::string_view what, std::int64_t max_bytes, std::span<const JsonBlob> blobs)
      : what_(what), max_bytes_(max_bytes), blobs_(blobs) {}

  Json take() { return std::move(root_); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) {
    charge(kAllocationBytes);
    restore_if_blob(value);
    return add(std::move(value));
  }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    charge(kKeyBytes);
    restore_if_blob(name);
    Container& object = open_.back();
    const auto [entry, is_new] = object.slots.try_emplace(name, object.keys.size());
    if (is_new) object.keys.push_back(std::move(name));
    object.next_slot = entry->second;
    return true;
  }

  bool end_array() {
    Json array(std::move(open_.back().values));
    open_.pop_back();
    return add(std::move(array));
  }

  bool end_object() {
    Container& parts = open_.back();
    Json object = Json::object();
    auto& members = object.get_ref<Json::object_t&>();
    members.reserve(parts.keys.size());
    for (size_t slot = 0; slot < parts.keys.size(); ++slot) {
      members.emplace_back(std::move(parts.keys[slot]), std::move(parts.values[slot]));
    }
    open_.pop_back();
    return add(std::move(object));
  }

  bool parse_error(size_t offset, const std::string& token, const std::exception& error) {
    constexpr size_t kMaxReasonLength = 240;
    constexpr size_t kMaxQuotedToken = 64;  // The library quotes the token, which may be a file.
    std::string_view given = error.what();
    given.remove_prefix(given.find("] ") + 2);
    if (token.size() > kMaxQuotedToken) given = given.substr(0, given.find("; last read"));
    std::string reason(given.substr(0, kMaxReasonLength));
    if (restored_bytes_ > 0) {  // The library's column leaves them out.
      reason.replace(0, reason.find(':'),
                     fmt::format("parse error at byte {}", offset + restored_bytes_));
    }
    fail("{} is not valid JSON: {}", what_, utf8::repair(reason));
  }

 private:
  struct Container {
    Json::array_t values;
    std::vector<std::string> keys;
    std::unordered_map<std::string, size_t> slots;
    size_t next_slot = SIZE_MAX;  // Points back only for a repeated key, whose last value wins.
  };

  void restore_if_blob(std::string& text) {
    const size_t number = strings_++;
    if (blobs_.empty() || blobs_.front().number != number) return;
    text = blobs_.front().value();
    restored_bytes_ += blobs_.front().literal.size();
    blobs_ = blobs_.subspan(1);
  }

  void charge(std::int64_t bytes) {
    WorkingMemory::take(bytes);
    bytes_ += bytes;
    if (bytes_ <= max_bytes_) return;
    fail(
        "{} has too many values: they would take over {} of memory, which is enough for {} "
        "numbers. Split it up.",
        what_, format_bytes(max_bytes_), format_count(max_bytes_ / kValueBytes));
  }

  bool open() {
    charge(kAllocationBytes);
    if (open_.size() == kMaxJsonDepth) {
      fail("{} is nested more than {} levels deep.", what_, kMaxJsonDepth);
    }
    open_.emplace_back();
    return true;
  }

  bool add(Json value) {
    charge(kValueBytes);
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& top = open_.back(); top.next_slot < top.values.size()) {
      top.values[top.next_slot] = std::move(value);
    } else {
      top.values.push_back(std::move(value));
    }
    return true;
  }

  std::string_view what_;
  std::int64_t max_bytes_;
  std::span<const JsonBlob> blobs_;
  size_t strings_ = 0;
  size_t restored_bytes_ = 0;
  std::int64_t bytes_ = 0;
  std::vector<Container> open_;
  Json root_;
};

// Gives 'H' or 'L' if the text starts with the escape of a high or a low surrogate, and else 0.
char surrogate_escape_at(std::string_view text) {
  if (text.size() < 6 || !(text.starts_with("\\ud") || text.starts_with("\\uD"))) return 0;
  if (text.substr(3, 3).find_first_not_of("0123456789abcdefABCDEF") != text.npos) return 0;
  const auto is_one_of = [&](std::string_view digits) { return digits.find(text[3]) != text.npos; };
  return is_one_of("89abAB") ? 'H' : is_one_of("cdefCDEF") ? 'L' : 0;
}

// JavaScript and Python write half a pair where a string was cut inside an emoji. That is valid
// JSON, but the library refuses it. Gives nothing if there is none.
std::string with_lone_surrogates_replaced(std::string_view text) {
  constexpr size_t kEscapeBytes = 6;
  std::string repaired;
  for (size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    const char half = surrogate_escape_at(text.substr(at));
    if (half == 'H' && surrogate_escape_at(text.substr(at + kEscapeBytes)) == 'L') {
      at += kEscapeBytes;
    } else if (half != 0) {
      if (repaired.empty()) {
        WorkingMemory::take(text.size());
        repaired = text;
      }
      repaired.replace(at, kEscapeBytes, "\\ufffd");
    }
  }
  return repaired;
}

std::string without_blobs(std::string_view text, std::span<const JsonBlob> blobs) {
  size_t bytes = text.size();
  for (const JsonBlob& blob : blobs) bytes -= blob.literal.size();
  WorkingMemory::take(bytes);
  std::string rest;
  rest.reserve(bytes);
  for (const JsonBlob& blob : blobs) {
    const auto before = static_cast<size_t>(blob.literal.data() - text.data());
    rest += text.substr(0, before);
    text.remove_prefix(before + blob.literal.size());
  }
  rest += text;
  return rest;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view what, std::int64_t max_bytes) {
  const std::vector<JsonBlob> blobs = find_blobs(text);
  std::string rest;
  if (!blobs.empty()) text = rest = without_blobs(text, blobs);
  DocumentBuilder builder(what, max_bytes, blobs);
  const std::string repaired = with_lone_surrogates_replaced(text);
  Json::sax_parse(repaired.empty() ? text : std::string_view(repaired), &builder);
  return builder.take();
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_text_file(path), path.string());
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace plait
