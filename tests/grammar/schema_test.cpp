// The grammars of JSON schemas: what they take, what they reject, and which schemas are refused.
#include <gmock/gmock.h>

#include "base/json.h"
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
  EXPECT_THAT(refusal_of(schema(Json{{"oneOf", branches}}.dump())), HasSubstr("3 and 900"));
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

TEST(Schema, RefusesByKeywordAndPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"not", R"("not": {"type": "null"})"},
      {"if", R"("if": {}, "then": {})"},
      {"uniqueItems", R"("uniqueItems": true)"},
      {"contains", R"("contains": {})"},
      {"dependentRequired", R"("dependentRequired": {"a": [1]})"},
      {"unevaluatedProperties", R"("unevaluatedProperties": false)"},
      {"oneOf", R"("oneOf": [{"type": "number"}, {"type": "integer"}])"},
      {"oneOf", R"("oneOf": [{"required": ["a"]}, {"required": ["b"]}])"},
      {"oneOf", R"("oneOf": [{"const": 1}, {"const": 2}, {"enum": [3, 1.0]}])"},
      {"multipleOf", R"("multipleOf": 0.01)"},
      {"pattern", R"re("pattern": "^(?!x)")re"},
      {"minLength", R"("pattern": "^a+b+$", "minLength": 1500)"},
      {"patternProperties", R"("patternProperties": {"(": {}})"},
      {"minProperties", R"("minProperties": 2)"},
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
