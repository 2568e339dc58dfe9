// The grammars of JSON schemas: what they take, what they reject, and which schemas are refused.
#include <gmock/gmock.h>

#include <set>

#include "base/json.h"
#include "grammar/arguments.h"
#include "grammar/rig.h"
#include "support/files.h"

namespace plait::grammar {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// Finds the first `properties` in the schema that lists all of the object's keys.
const Json* properties_for(const Json& object, const Json& schema) {
  if (!schema.is_structured()) return nullptr;
  bool lists_all = schema.contains("properties");
  for (const auto& member : object.items())
    lists_all = lists_all && schema["properties"].contains(member.key());
  if (lists_all) return &schema["properties"];
  for (const Json& part : schema) {
    if (const Json* found = properties_for(object, part)) return found;
  }
  return nullptr;
}

Json in_schema_order(Json data, const Json& schema) {
  if (!data.is_structured()) return data;
  for (Json& part : data) part = in_schema_order(std::move(part), schema);
  const Json* properties = data.is_object() ? properties_for(data, schema) : nullptr;
  if (properties == nullptr) return data;
  Json ordered = Json::object();
  for (const auto& property : properties->items()) {
    if (data.contains(property.key())) ordered[property.key()] = data[property.key()];
  }
  return ordered;
}

// The cases have the form of JSONSchemaBench's. Gives whether the schema was accepted.
bool check_case(const Json& test_case) {
  const Constraint constraint = schema(test_case["schema"].dump());
  if (const std::string refusal = refusal_of(constraint); !refusal.empty()) {
    EXPECT_THAT(refusal, HasSubstr("The keyword "));
    return false;
  }
  const Judge judge(constraint);
  for (const Json& test : test_case["tests"]) {
    Json data = test["data"];
    if (!judge.takes(data.dump())) data = in_schema_order(data, test_case["schema"]);
    EXPECT_EQ(judge.takes(data.dump(2, ' ', true)), test["valid"]) << data;
  }
  return true;
}

// tests/e2e checks these verdicts with the jsonschema package.
TEST(Schema, EnforcesEachKeyword) {
  for (const Json& entry : read_json_file(test::fixture("schemas.json"))) {
    SCOPED_TRACE(entry["schema"].dump());
    Json test_case = {{"schema", entry["schema"]}};
    for (const char* verdict : {"valid", "invalid"}) {
      for (const Json& data : entry[verdict]) {
        test_case["tests"].push_back({{"data", data}, {"valid", verdict[0] == 'v'}});
      }
    }
    EXPECT_TRUE(check_case(test_case)) << refusal_of(schema(entry["schema"].dump()));
  }
}

TEST(Schema, TakesTheValidAndRejectsTheInvalidInstancesOfRealSchemas) {
  const std::filesystem::path folder = test::shared_data("json-schemas");
  SKIP_WITHOUT(folder);
  int cases = 0;
  int accepted = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(file.path().filename().string());
    ++cases;
    accepted += check_case(read_json_file(file.path()));
  }
  EXPECT_EQ(accepted, cases);
}

TEST(Schema, KeepsKeysInItsOrderAndBoundsWhitespaceDigitsAndStrayKeys) {
  const Judge judge(schema(R"({"properties": {"reasoning": {}, "answer": {}}})"));
  EXPECT_TRUE(judge.takes(R"({"reasoning": 1, "answer": 2})"));
  EXPECT_FALSE(judge.takes(R"({"answer": 2, "reasoning": 1})"));
  EXPECT_FALSE(judge.takes(R"({"answer": 2, "\u0061nswer": 1})"));
  EXPECT_TRUE(judge.takes("{\n" + std::string(32, ' ') + "}"));
  for (const std::string& text :
       {"{\n" + std::string(33, ' ') + "}", std::string("{\n\n}"), std::string("{  }"),
        std::string(" {}"), std::string("{} "), R"({"a":)" + std::string(21, '1') + "}"}) {
    EXPECT_FALSE(judge.takes(text)) << text;
  }
  EXPECT_TRUE(judge.takes(R"({"a":1,"b":1,"c":1,"d":1})"));
  EXPECT_FALSE(judge.takes(R"({"a":1,"b":1,"c":1,"d":1,"e":1})"));
}

TEST(Schema, AnyObjectIsJsonThatAParserReads) {
  const Judge judge(Constraint::json_object());
  for (const char* text :
       {"[]", "1", R"({"a":01})", R"({"a":1,})", "{\"a\":\"\n\"}", R"({"a":"\ud800"})"}) {
    EXPECT_FALSE(judge.takes(text)) << text;
  }
  std::mt19937 random(4);
  int ended = 0;
  for (int round = 0; round < 100; ++round) {
    const auto text = judge.random_text(random, "\"]}");
    ended += text.has_value();
    EXPECT_TRUE(!text || (Json::accept(*text) && text->ends_with('}'))) << *text;
  }
  EXPECT_GT(ended, 80);
}

TEST(Schema, CountsLongArraysExactly) {
  const Judge judge(schema(R"({"items": {"const": 1}, "minItems": 131, "maxItems": 300})"));
  for (const int count : {130, 131, 258, 259, 260, 300, 301}) {
    EXPECT_EQ(judge.takes(Json(std::vector<int>(count, 1)).dump()), count >= 131 && count <= 300)
        << count;
  }
  EXPECT_TRUE(Judge(schema(R"({"type": "array", "maxItems": 1e99})")).takes("[1,2]"));
  EXPECT_TRUE(Judge(schema(R"({"type": "array", "maxItems": 2000000000})")).takes("[1,2]"));
}

TEST(Schema, ServesALargeTaggedUnionAndStillFindsItsOverlap) {
  Json branches = Json::array();
  for (int index = 0; index < 1000; ++index) {
    branches.push_back(Json::parse(fmt::format(
        R"({{"type": "object", "required": ["kind", "v{0}"],
             "properties": {{"kind": {{"const": "k{0}"}}, "v{0}": {{"type": "integer"}}}}}})",
        index)));
  }
  const Judge judge(schema(Json{{"oneOf", branches}}.dump()));
  EXPECT_TRUE(judge.takes(R"({"kind": "k737", "v737": 1})"));
  EXPECT_FALSE(judge.takes(R"({"kind": "k737", "v73": 1})"));
  branches[900]["properties"]["kind"] = Json::parse(R"({"enum": ["other", "k3"]})");
  const Judge overlapping(schema(Json{{"oneOf", branches}}.dump()));
  EXPECT_TRUE(overlapping.takes(R"({"kind": "k3", "v3": 1})"));
  EXPECT_FALSE(overlapping.takes(R"({"kind": "k3", "v3": 1, "v900": 1})"));
}

TEST(Schema, CountsTheLengthOfAFormattedStringAndNeverRunsOutOfRoom) {
  const Judge url(
      schema(R"({"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083})"));
  const std::string start = "\"https://a.b/" + std::string(2083 - 15, 'x');
  EXPECT_TRUE(url.takes(start + "%20\""));
  EXPECT_FALSE(url.takes(start + "%20x\""));

  const Judge judge(schema(R"({"type": "string", "pattern": "^a+bc$", "maxLength": 4})"));
  Matcher matcher = judge.start();
  for (const char* text : {"\"", "a", "a"}) matcher.advance(token_of(text));
  EXPECT_EQ(Judge::allowed(matcher), tokens_of("b"));
}

TEST(Schema, LetsAFormatGiveWayOnlyToAPatternThatBreaksIt) {
  const Judge without_zone(schema(R"({"format": "time", "pattern": "^\\d\\d:\\d\\d$"})"));
  EXPECT_TRUE(without_zone.takes(R"("08:30")"));
  const Judge narrowed(schema(R"({"format": "date", "pattern": "^20"})"));
  EXPECT_TRUE(narrowed.takes(R"("2024-02-29")"));
  EXPECT_FALSE(narrowed.takes(R"("2023-02-29")"));
}

TEST(Schema, LeadsAroundRepeatedItemsWithoutADeadEnd) {
  std::mt19937 random(2);
  for (const char* items :
       {R"({"enum": ["a", "ab", 1, 12, null]})",
        R"({"type": "integer", "minimum": 0, "maximum": 11})",
        R"({"type": "string", "pattern": "^[aé\\n]?$"})",
        R"({"type": "number", "minimum": 1, "maximum": 1})",
        R"({"properties": {"a": {"type": "boolean"}}, "additionalProperties": false})",
        R"({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": true})"}) {
    const Judge judge(
        schema(fmt::format(R"({{"type": "array", "uniqueItems": true, "items": {}}})", items)));
    size_t longest = 0;
    for (int round = 0; round < 12; ++round) {
      const std::optional<std::string> text = judge.random_text(random, ",");
      if (!text) continue;
      const Json array = Json::parse(*text);
      EXPECT_EQ(std::set<Json>(array.begin(), array.end()).size(), array.size()) << *text;
      longest = std::max(longest, array.size());
    }
    EXPECT_GT(longest, 0) << items;
  }
  const Judge keys(schema(R"({"type": "object", "minProperties": 2})"));
  EXPECT_TRUE(keys.takes(R"({"a": {"a": "b"}, "b": "b"})"));
  EXPECT_FALSE(keys.takes(R"({"a": 1, "a": 2})"));
  const Judge judge(schema(R"({"items": {"type": ["string", "number"]}, "uniqueItems": true})"));
  EXPECT_TRUE(judge.takes(R"(["a,", "a", "1", 1, 10, "\"", ""])"));
  for (const char* text :
       {R"(["é", "\u00e9"])", "[10, 1e1]", "[0, -0.0]", R"(["😀","\ud83d\ude00"])"}) {
    EXPECT_FALSE(judge.takes(text)) << text;
  }
}

TEST(Schema, SaysSoWhenUniqueItemsRunOut) {
  const Judge judge(schema(R"({"items": {"const": 1}, "uniqueItems": true, "minItems": 2})"));
  Matcher matcher = judge.start();
  for (const char* text : {"[", "1"}) matcher.advance(token_of(text));
  EXPECT_THAT(Judge::allowed(matcher), testing::IsEmpty());
  EXPECT_THAT(std::string(matcher.fault()), HasSubstr("minItems"));
}

TEST(Arguments, ComeInAnyOrderAndEachOnce) {
  const Judge judge(arguments_constraint(R"({"required": ["b"], "additionalProperties": false,
      "properties": {"a": {"type": "null"}, "b": {"required": ["x", "y"]}, "c": {"const": 1}}})",
                                         {}));
  for (const char* text :
       {R"({"b": {"y": 1, "x": 2}})", R"({"c": 1, "b": {"x": 1, "y": 2}, "a": null})"}) {
    EXPECT_TRUE(judge.takes(text)) << text;
  }
  for (const char* text : {"{}", R"({"c": 1})", R"({"b": {"y": 1}})", R"({"b": {"y": 1, "x": 2},})",
                           R"({"c": 1, "b": {"x": 1, "y": 2}, "c": 1})"}) {
    EXPECT_FALSE(judge.takes(text)) << text;
  }
}

TEST(Arguments, AreAllRequiredHoweverManyTheyAre) {
  Json source;
  Json all;
  for (int index = 0; index < 40; ++index) {
    const std::string key = fmt::format("k{}", index);
    source["properties"][key] = {{"const", 1}};
    source["required"].push_back(key);
    all[fmt::format("k{}", index < 20 ? 19 - index : index)] = 1;
  }
  const Judge judge(arguments_constraint(source.dump(), {}));
  EXPECT_TRUE(judge.takes(all.dump()));
  for (const char* key : {"k3", "k30", "k39"}) {
    Json fewer = all;
    fewer.erase(key);
    EXPECT_FALSE(judge.takes(fewer.dump())) << key;
  }
}

TEST(Arguments, ThatNeedNotBeStrictGiveWayAloneOrAllTogether) {
  const auto loose = [](std::string source) {
    return arguments_constraint(std::move(source), {.is_strict = false});
  };
  const Constraint plain = loose(R"({"properties": {"a": {"const": 1}}})");
  const Constraint odd = loose(R"({"properties": {"a": {"contains": {}}}})");
  const Constraint impossible = loose(R"({"properties": {"a": false}, "required": ["a"]})");
  const Judge judge({Constraint::Kind::sequence, "", {plain, odd, impossible}});
  EXPECT_TRUE(judge.takes(R"({"a":1}{"a":2}{})"));
  EXPECT_FALSE(judge.takes(R"({"a":2}{"a":2}{})"));

  // Each would use up a budget of its own.
  Constraint many{Constraint::Kind::choice, "", {plain}};
  for (int index = 0; index < 1000; ++index) {
    many.parts.push_back(loose(fmt::format(
        R"({{"propertyNames": {{"pattern": "((){{99999}}){{9999{}}}"}}}})", index % 100)));
  }
  EXPECT_TRUE(Judge({Constraint::Kind::sequence, "", {plain, many}}).takes(R"({"a":2}{})"));
}

TEST(Schema, RefusesByKeywordAndPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"contains", R"("contains": {})"},
      {"dependentRequired", R"("dependentRequired": {"a": [1]})"},
      {"unevaluatedProperties", R"("unevaluatedProperties": false)"},
      {"multipleOf", R"("multipleOf": 0.12345)"},
      {"pattern", R"re("pattern": "(?x)a")re"},
      {"minLength", R"("pattern": "^a+b+$", "minLength": 1500)"},
      {"patternProperties", R"("patternProperties": {"(": {}})"},
      {"$ref", R"("$ref": "#/$defs/missing")"},
      {"$ref", R"("$ref": "other.json")"},
      {"$ref", R"("$ref": 5)"},
      {"type", R"("type": "text")"},
      {"required", R"("required": true)"},
      {"minItems", R"("minItems": -1)"},
      {"maximum", R"("maximum": "9")"},
      {"enum", R"("enum": "a")"},
      {"anyOf", R"("anyOf": [])"},
  };
  for (const auto& [keyword, members] : cases) {
    EXPECT_THAT(refusal_of(schema(R"({"properties": {"x": {)" + members + "}}}")),
                HasSubstr("constraint: The keyword " + keyword + " at #/properties/x "));
  }
  EXPECT_THAT(refusal_of(schema("{")), HasSubstr("The schema"));
  EXPECT_THAT(refusal_of(schema(R"({"items": [7]})")), HasSubstr("#/items/0 must be an object"));
}

TEST(Schema, RefusesWhatNoValueCanMeet) {
  EXPECT_THAT(refusal_of(schema(R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})")),
              AllOf(HasSubstr("No answer can meet it"), HasSubstr("minimum")));
  for (const char* source : {"false", R"({"enum": []})", R"({"type": "string", "const": 1})",
                             R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})"}) {
    EXPECT_THAT(refusal_of(schema(source)), HasSubstr("No answer can meet it")) << source;
  }
}

TEST(Schema, RefusesReferencesThatLoopOnOneValue) {
  for (const char* source :
       {R"({"$ref": "#"})", R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})",
        R"({"type": "null", "allOf": [{"$ref": "#"}]})",
        R"({"items": {"$ref": "#/a"}, "a": {"$ref": "#/b"}, "b": {"allOf": [{"$ref": "#/a"}]}})"}) {
    EXPECT_THAT(refusal_of(schema(source)), HasSubstr("refers to itself")) << source;
  }
  for (const char* source :
       {R"({"anyOf": [{"type": "array", "items": {"$ref": "#"}}, {"type": "null"}]})",
        R"({"$ref": "#/a", "allOf": [{"$ref": "#/a"}, {"$ref": "#/a"}], "a": {"type": "null"}})"}) {
    EXPECT_EQ(refusal_of(schema(source)), "") << source;
  }
}

TEST(Schema, RefusesWhatIsTooLarge) {
  Json choices = Json::array();
  for (int index = 0; index < 40; ++index) {
    choices.push_back(Json::parse(R"({"anyOf": [{"minimum": 1}, {"maximum": 2}]})"));
  }
  EXPECT_THAT(refusal_of(schema(Json{{"allOf", choices}}.dump())), HasSubstr("Simplify it"));
  EXPECT_THAT(refusal_of(schema(std::string(100'000, '['))), HasSubstr("The schema"));
  EXPECT_THAT(refusal_of(schema(std::string(2 << 20, ' '))), HasSubstr("over the limit"));
}

}  // namespace
}  // namespace plait::grammar
