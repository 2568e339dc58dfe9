// What each protocol's stream says while it waits, when its reader is slow, and when it breaks off.
#include <gmock/gmock.h>

#include "api/anthropic/reply.h"
#include "api/ollama/reply.h"
#include "api/responses/reply.h"
#include "base/json.h"

namespace plait::api {
namespace {

Json last_of(const StreamEvents& events) {
  return parse_json(events.at(events.size() - 1).data, "The event");
}

// Gives the events for a silence, for three tokens that were not written one by one, and for a
// failure.
std::vector<Json> interrupted(AnswerWriter& writer) {
  AnswerBuilder builder(std::make_shared<const chat::AnswerForm>(), 1);
  StreamEvents events;
  std::vector<Json> seen;
  writer.open_stream(builder.answer(), events);
  events.clear();
  writer.keep_alive(events);
  seen.push_back(last_of(events));
  for (const char* text : {"a", "b", "c"}) builder.add({.samples = {{.text = text}}});
  builder.write(writer, events);
  seen.push_back(last_of(events));
  writer.break_off({500, "Lost."}, events);
  seen.push_back(last_of(events));
  return seen;
}

TEST(Streams, OfResponses) {
  const auto seen = interrupted(*responses::make_response_writer("m", {}, {}, nullptr, ""));
  EXPECT_EQ(seen[0]["type"], "response.in_progress");
  EXPECT_EQ(seen[1]["delta"], "abc");
  EXPECT_EQ(seen[2]["type"], "response.failed");
  EXPECT_EQ(dump_json(seen[2]["response"]["error"]),
            R"({"code":"server_error","message":"Lost."})");
}

TEST(Streams, OfAnthropic) {
  const auto seen = interrupted(*anthropic::make_message_writer("m", 100));
  EXPECT_EQ(dump_json(seen[0]), R"({"type":"ping"})");
  EXPECT_EQ(seen[1]["delta"]["text"], "abc");
  EXPECT_EQ(dump_json(seen[2]),
            R"({"type":"error","error":{"type":"api_error","message":"Lost."}})");
}

TEST(Streams, OfOllama) {
  const auto seen = interrupted(*ollama::make_line_writer({"m"}));
  EXPECT_EQ(seen[0]["message"]["content"], "");
  EXPECT_EQ(seen[0]["done"], false);
  EXPECT_EQ(seen[1]["message"]["content"], "abc");
  EXPECT_EQ(dump_json(seen[2]), R"({"error":"Lost."})");
}

}  // namespace
}  // namespace plait::api
