// Typed reads of the settings that transformers saves, with errors that name the key and its file.
#pragma once
#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/json.h"
#include "image/bitmap.h"

namespace plait::image {

// An object in a file. Each read leaves its value as it is if the key is absent or null.
class Settings {
 public:
  Settings(const Json* json, std::string place) : json_(json), place_(std::move(place)) {}

  const Json* find(const char* key) const {
    if (json_ == nullptr || !json_->is_object()) return nullptr;
    const auto found = json_->find(key);
    return found == json_->end() || found->is_null() ? nullptr : &*found;
  }

  Settings child(const char* key) const {
    return {find(key), fmt::format("{} in {}", key, place_)};
  }

  [[noreturn]] void refuse(const char* key, std::string_view reason) const {
    fail("{} in {} is {:.200}, {}.", key, place_, find(key) ? dump_json(*find(key)) : "null",
         reason);
  }

  // To transformers, a switch that is null is off.
  bool is_on(const char* key, bool usual) const {
    const Json* value = find(key);
    if (value == nullptr) return usual && !(json_ != nullptr && json_->contains(key));
    if (!value->is_boolean()) refuse(key, "and must be true or false");
    return value->get<bool>();
  }

  void require(const char* key, bool usual) const {
    if (is_on(key, usual) != usual) refuse(key, "which is not supported for this model");
  }

  void read(const char* key, double& number) const {
    const Json* value = find(key);
    if (value != nullptr && !value->is_number()) refuse(key, "and must be a number");
    if (value != nullptr) number = value->get<double>();
  }

  void read(const char* key, std::int64_t& count) const {
    auto number = static_cast<double>(count);
    read(key, number);
    if (number < 0) refuse(key, "and cannot be negative");
    count = static_cast<std::int64_t>(std::min(number, 1e15));
  }

  void read(const char* key, int& count) const {
    std::int64_t wide = count;
    read(key, wide);
    if (wide > INT32_MAX) refuse(key, "which is too large");
    count = static_cast<int>(wide);
  }

  // A token may be saved as an object with its content.
  void read(const char* key, std::string& text) const {
    const Json* value = find(key);
    if (value != nullptr && value->is_object()) value = child(key).find("content");
    if (value != nullptr && !value->is_string()) refuse(key, "and must be a string");
    if (value != nullptr) text = value->get<std::string>();
  }

  void read(const char* key, std::array<double, kChannels>& numbers) const {
    const Json* value = find(key);
    for (int channel = 0; value != nullptr && channel < kChannels; ++channel) {
      const Json* number = value;
      if (value->is_array() && value->size() == 1) number = &value->front();
      if (value->is_array() && value->size() == kChannels) number = &(*value)[channel];
      if (!number->is_number()) refuse(key, "and must be one number or three");
      numbers[channel] = number->get<double>();
    }
  }

  // A size is a height and a width, as an object or a list, or the side of a square. With `edge`,
  // it may also be an object with that one key: then this returns the edge, and otherwise 0.
  int read(const char* key, Size& size, const char* edge = nullptr) const {
    const Json* value = find(key);
    if (value == nullptr) return 0;
    Json sides = *value;
    if (value->is_number()) sides = {{"height", *value}, {"width", *value}};
    if (value->is_array() && value->size() == 2) {
      sides = {{"height", value->front()}, {"width", value->back()}};
    }
    const Settings object(&sides, child(key).place_);
    const auto stated =
        std::ranges::count_if(sides, [](const Json& side) { return !side.is_null(); });
    int length = 0;
    size = {};
    if (edge != nullptr) object.read(edge, length);
    object.read("height", size.height);
    object.read("width", size.width);
    if (length > 0 ? stated != 1 : stated != 2 || size.area() == 0) {
      refuse(key, fmt::format("and must have a height and a width{}{}",
                              edge != nullptr ? ", or only " : "", edge != nullptr ? edge : ""));
    }
    return length;
  }

 private:
  const Json* json_;
  std::string place_;
};

}  // namespace plait::image
