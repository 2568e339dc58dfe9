#include "formats/unread_keys.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"

namespace plait::formats {
namespace {

constexpr HarmlessKey kTestKeys[] = {{"*_version"}, {"beams", "1"}, {"inner.note"}};

// The refusal of a file whose reader follows `size` and `inner.size`. Empty if there is none.
std::string unread_key_refusal(std::string_view json) {
  const Config config(Json::parse(json), "a.json");
  config.with_defaults(R"({"other": 1})").integer("size", {0, 9}, 0);
  if (const auto inner = config.section("inner")) inner->integer("size", {0, 9}, 0);
  if (config.has("asked")) config.ignore("ignored");
  try {
    refuse_unread_keys(config, kTestKeys, "Remove it");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(UnreadKeys, ReadHarmlessAndEmptyKeysPass) {
  EXPECT_EQ(unread_key_refusal(R"({"size": 1, "tool_version": "2", "beams": 1.0, "a": null,
                                   "b": [], "c": {}, "inner": {"size": 2, "note": "x"}})"),
            "");
}

TEST(UnreadKeys, OthersAreRefusedByName) {
  EXPECT_EQ(unread_key_refusal(R"({"beams": 4})"),
            "a.json: beams is 4, a setting that plait does not follow. Remove it. "
            R"(To run without it, set PLAIT_IGNORE to "beams".)");
  EXPECT_TRUE(unread_key_refusal(R"({"inner": {"size": 1, "beams": 1}})")
                  .starts_with("a.json: inner.beams is 1,"));
  EXPECT_TRUE(unread_key_refusal(R"({"ignored": {"a": 1}, "asked": false})")
                  .starts_with("a.json: asked is false,"));
  EXPECT_TRUE(unread_key_refusal(R"({"a\nb": ""})").starts_with(R"(a.json: a\nb is "",)"));
}

TEST(UnreadKeys, AStarStandsForAnyText) {
  EXPECT_TRUE(matches_wildcard("*", ""));
  EXPECT_TRUE(matches_wildcard("a*b*c", "a.b.b.c"));
  EXPECT_TRUE(matches_wildcard("*drop*", "attn_pdrop"));
  EXPECT_FALSE(matches_wildcard("ab*ba", "aba"));
  EXPECT_FALSE(matches_wildcard("a*b*b", "ab"));
  EXPECT_FALSE(matches_wildcard("a", "ab"));
}

}  // namespace
}  // namespace plait::formats
