// Typed access to a request's JSON. Every failure is a RequestError that names the field by its
// path, such as "messages[2].content". A null is the same as an absent field.
#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json_fwd.h"
#include "plait/request.h"

namespace plait::api {

// A view into a Body.
class Field {
 public:
  Field(const Json* value, std::string path);

  explicit operator bool() const { return value_ != nullptr; }
  const std::string& path() const { return path_; }

  bool is_string() const;
  bool is_array() const;
  bool is_object() const;
  bool is_token_list() const;  // Whether it is an array that begins with a number.
  bool is_unset() const;       // Whether it is absent, false, zero or empty.

  // These take the types listed below. std::uint64_t also takes the bits of a negative number.
  template <class T>
  T as() const;
  template <class T>
  std::optional<T> maybe() const {
    return *this ? std::optional<T>(as<T>()) : std::nullopt;
  }

  std::string_view view() const;  // A string, without a copy.

  // An absent array or object is an empty one.
  size_t size() const;
  Field operator[](size_t index) const;
  Field operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;

  std::string json() const;
  [[noreturn]] void reject_as_not(
      std::string_view expected) const;  // `expected` is "a string", say.

 private:
  const Json* value_;
  std::string path_;
};

template <>
bool Field::as() const;
template <>
int Field::as() const;
template <>
std::uint64_t Field::as() const;
template <>
float Field::as() const;
template <>
std::string Field::as() const;
template <>
std::vector<TokenId> Field::as() const;

// A request's top-level object, which remembers what has been read from it.
class Body {
 public:
  explicit Body(std::string_view text);
  ~Body();

  Field operator[](std::string_view key);  // `key` must outlive the body.
  std::vector<std::string> unread_keys() const;

 private:
  std::unique_ptr<const Json> json_;
  std::vector<std::string_view> read_keys_;
};

// Returns the start of a client's text, in quotes, made safe for a message or the log.
std::string excerpt(std::string_view text);

}  // namespace plait::api
