// What several schemas ask of one value, gathered by subject.
#pragma once
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "grammar/counts.h"
#include "grammar/schema_document.h"

namespace plait::grammar {

// Each type is one bit. A number is whole or fractional.
enum JsonTypes : unsigned {
  kNull = 1,
  kBoolean = 2,
  kWhole = 4,
  kFractional = 8,
  kString = 16,
  kArray = 32,
  kObject = 64,
  kAnyType = 127,
};

unsigned type_of(const Json& value);
bool same_value(const Json& left, const Json& right);  // It ignores the order of keys.

// Where a value stands, which decides how it is spelled.
enum class Place { literal, parameter_list, parameter };

// Only derived schemas have these keywords: JsonTypes, and a pattern that must not be found.
inline constexpr const char* kTypesKeyword = "$types";
inline constexpr const char* kUnlikeKeyword = "$unlike";

// Schemas that a value must all meet.
struct Conjunction {
  std::vector<const Json*> schemas;
  // These lists of branches, and schemas under `not`, already have a way in `schemas`.
  std::vector<const Json*> decided;
  unsigned types = kAnyType;
  Place place = Place::literal;

  auto operator<=>(const Conjunction&) const = default;
};

// What becomes of a keyword that no grammar can enforce.
enum class Unenforced { refused, ignored };

struct Shape {
  struct Keyword {
    const Json* schema;
    const char* name;
    const Json* value;
  };
  struct Limit {
    const Json* number;
    bool is_exclusive;
  };
  using KeyTest = std::function<bool(const Json& schema, const std::string& pattern)>;

  // Follows $ref and allOf. Throws an Error for a keyword that is malformed or cannot be enforced.
  Shape(const SchemaDocument& document, const Conjunction& conjunction, Budget& budget,
        Unenforced unenforced);

  Conjunction with_branch(const Keyword& choice, const Json& branch) const;
  // Gives the schemas of an object's member. With no `key`, it is any that `matches` describes.
  Conjunction of_member(const std::string* key, const KeyTest& matches) const;
  Conjunction of_item(int index) const;
  // A schema with no type but with the keywords of objects or arrays is taken to want one.
  unsigned wanted_types() const;

  Conjunction parts;  // It leaves out the schemas that only refer to others, or only describe.
  unsigned types = kAnyType;
  bool names_types = false;
  unsigned implied_types = 0;
  std::optional<std::vector<const Json*>> values;  // The values that enum and const allow.
  std::vector<Keyword> choices;                    // The anyOf and oneOf that are undecided.
  std::vector<Keyword> negations;                  // Likewise for `not`.

  std::vector<Limit> lower_limits;
  std::vector<Limit> upper_limits;
  std::vector<Keyword> divisors;

  Counts lengths;
  std::vector<Keyword> patterns;
  std::vector<Keyword> failed_patterns;
  std::vector<Keyword> formats;

  Counts items;
  int listed_items = 0;  // This many items have schemas of their own.
  bool has_unique_items = false;

  Counts members;
  // The keys of `properties` come first, in their order, and then the other required ones.
  std::vector<std::string> keys;
  std::vector<bool> is_required;  // It has an entry for each key.
  std::vector<Keyword> key_patterns;
  Conjunction key_names;
  bool lists_properties = false;
  bool mentions_other_keys = false;
};

}  // namespace plait::grammar
