#include "cli/request_fields.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "support/errors.h"

namespace plait::cli {
namespace {

TEST(RequestFields, AssignmentsSetAndRemoveFields) {
  Json fields = request_fields({.max_tokens = 5});
  set_fields(fields, "temperature=0.5; seed=1;stop=a,b");
  set_fields(fields, "seed=");
  EXPECT_EQ(dump_json(fields), R"({"max_tokens":5,"temperature":0.5,"stop":["a","b"]})");
}

TEST(RequestFields, AnUnknownNameIsRefusedByName) {
  Json fields = Json::object();
  EXPECT_THAT(test::error_of([&] { set_fields(fields, "warmth=1"); }),
              testing::HasSubstr("warmth"));
}

}  // namespace
}  // namespace plait::cli
