#include "text/unicode_properties.h"

#include <utf8proc.h>

#include <map>

namespace plait::text {
namespace {

using PropertyTable = std::map<std::string_view, std::vector<std::pair<char32_t, char32_t>>>;

PropertyTable make_property_table() {
  PropertyTable table;
  const auto add_runs = [&](const auto& name_of) {
    constexpr utf8proc_int32_t kEnd = 0x110000;
    for (utf8proc_int32_t first = 0, end = 0; first < kEnd; first = end) {
      const char* name = name_of(first);
      while (end < kEnd && name_of(end) == name) ++end;
      if (name != nullptr) table[name].emplace_back(first, end - 1);
    }
  };
  add_runs(utf8proc_category_string);
  const char* const pictographic = "Extended_Pictographic";
  add_runs([&](utf8proc_int32_t code) {
    const auto kind = utf8proc_get_property(code)->boundclass;
    return kind == UTF8PROC_BOUNDCLASS_EXTENDED_PICTOGRAPHIC ? pictographic : nullptr;
  });
  table["Emoji_Component"] = {{'#', '#'},         {'*', '*'},         {'0', '9'},
                              {0x200D, 0x200D},   {0x20E3, 0x20E3},   {0xFE0F, 0xFE0F},
                              {0x1F1E6, 0x1F1FF}, {0x1F3FB, 0x1F3FF}, {0x1F9B0, 0x1F9B3},
                              {0xE0020, 0xE007F}};
  return table;
}

}  // namespace

std::vector<std::pair<char32_t, char32_t>> ranges_with_property(std::string_view name) {
  static const PropertyTable table = make_property_table();
  if (name == "Letter" || name == "Number") name = name.substr(0, 1);
  std::vector<std::pair<char32_t, char32_t>> ranges;
  for (const auto& [known, own] : table) {
    if (known == name || (known.size() == 2 && known.substr(0, 1) == name)) {
      ranges.insert(ranges.end(), own.begin(), own.end());
    }
  }
  return ranges;
}

}  // namespace plait::text
