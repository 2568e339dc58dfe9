// The parts of an answer as a response's output items, and the events that stream them.
#pragma once
#include <string>
#include <string_view>

#include "api/answer_builder.h"
#include "api/responses/tools.h"
#include "api/token_logprobs.h"
#include "base/json_writer.h"

namespace plait::api::responses {

class OutputWriter {
 public:
  OutputWriter(std::string response_id, WireTools tools, TokenBytes token_bytes);

  void write_item(JsonWriter& json, const ChatAnswer& answer, size_t index, bool is_whole) const;

  // These are as in AnswerWriter.
  void open_part(const ChatAnswer& answer, size_t index, StreamEvents& out);
  void extend_part(const ChatAnswer& answer, const PartDelta& delta, StreamEvents& out);
  void close_part(const ChatAnswer& answer, size_t index, StreamEvents& out);

  // Every event of a stream goes through here, to be numbered.
  void add_event(StreamEvents& out, std::string_view type, const auto& write_members) {
    out.push_back({json_object([&](JsonWriter& json) {
                     json.member("type", type);
                     json.member("sequence_number", events_++);
                     write_members(json);
                   }),
                   type});
  }

 private:
  WireTool tool_of(const AnswerPart& call) const;
  std::string id_of(const AnswerPart& part, size_t index) const;
  void write_content(JsonWriter& json, const AnswerPart& part, bool is_whole) const;
  void write_call(JsonWriter& json, const AnswerPart& call, bool is_whole) const;
  void add_item_event(StreamEvents& out, const ChatAnswer& answer, size_t index, bool is_whole);
  void add_part_event(StreamEvents& out, std::string_view type, const AnswerPart& part,
                      size_t index, const auto& write_members);

  std::string response_id_;
  WireTools tools_;
  TokenBytes token_bytes_;
  int events_ = 0;
};

}  // namespace plait::api::responses
