// A streaming JSON writer, over RapidJSON's. Building a document for each token would cost more
// than the rest of the token's way through the server.
#pragma once
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace plait {

class JsonArray;

// Appends one compact JSON value to a string, which must outlive the writer.
//
// Bytes that are not UTF-8 become U+FFFD. U+0085, U+2028 and U+2029 are escaped, because clients
// that split a stream as Python's splitlines() does would take them for the end of a line.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out);
  ~JsonWriter();

  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(std::nullptr_t);
  void value(bool flag);
  void value(float number);  // Writes the shortest digits that read back as the same float.
  void value(std::integral auto number) { integer(number); }
  void value(const JsonArray& items);
  void text_or_null(std::string_view text) { text.empty() ? value(nullptr) : value(text); }
  void raw(std::string_view json);  // Takes a value that is already written as JSON.

  JsonWriter& key(std::string_view name);
  void member(std::string_view name, const auto& item) { key(name).value(item); }

  // Each calls a function that writes what stands between the brackets.
  void object(const auto& write_members) {
    begin_object();
    write_members();
    end_object();
  }
  void array(const auto& write_items) {
    begin_array();
    write_items();
    end_array();
  }
  void array_of(const auto& items) {
    array([&] {
      for (const auto& item : items) value(item);
    });
  }

  // These are for a value that is written over several calls.
  void begin_object();
  void end_object();
  void begin_array();
  void end_array();

 private:
  struct State;

  void integer(std::signed_integral auto number) { signed_integer(number); }
  void integer(std::unsigned_integral auto number) { unsigned_integer(number); }
  void signed_integer(std::int64_t number);
  void unsigned_integer(std::uint64_t number);

  std::unique_ptr<State> state_;
};

// An array whose items are written long before the value that will hold it.
class JsonArray {
 public:
  JsonWriter add();  // The caller writes exactly one value with the result.
  bool empty() const { return items_.empty(); }
  std::size_t bytes() const { return items_.size(); }

 private:
  friend class JsonWriter;
  std::string items_;
};

// Returns the object whose members `write_members(JsonWriter&)` writes.
std::string json_object(const auto& write_members) {
  std::string out;
  JsonWriter json(out);
  json.object([&] { write_members(json); });
  return out;
}

std::string json_string(std::string_view text);  // Returns it quoted and escaped.

}  // namespace plait
