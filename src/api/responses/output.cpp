#include "api/responses/output.h"

#include <span>
#include <utility>

#include "api/custom_tool.h"
#include "api/responses/items.h"

namespace plait::api::responses {

OutputWriter::OutputWriter(std::string response_id, WireTools tools, TokenBytes token_bytes)
    : response_id_(std::move(response_id)),
      tools_(std::move(tools)),
      token_bytes_(std::move(token_bytes)) {}

WireTool OutputWriter::tool_of(const AnswerPart& call) const {
  const auto found = tools_.find(call.name);
  return found == tools_.end() ? WireTool{call.name} : found->second;
}

std::string OutputWriter::id_of(const AnswerPart& part, size_t index) const {
  const char* prefix = part.kind == AnswerPart::Kind::text        ? "msg"
                       : part.kind == AnswerPart::Kind::reasoning ? "rs"
                       : tool_of(part).is_custom                  ? "ctc"
                                                                  : "fc";
  return item_id(prefix, response_id_, index);
}

void OutputWriter::write_content(JsonWriter& json, const AnswerPart& part, bool is_whole) const {
  json.object([&] {
    json.member("type", part.kind == AnswerPart::Kind::text ? "output_text" : "reasoning_text");
    json.member("text", is_whole ? part.text : std::string_view());
    if (part.kind != AnswerPart::Kind::text) return;
    json.key("annotations").array([] {});
    write_logprobs_list(json.key("logprobs"),
                        std::span(part.logprobs).first(is_whole ? part.logprobs.size() : 0),
                        token_bytes_);
  });
}

void OutputWriter::write_call(JsonWriter& json, const AnswerPart& call, bool is_whole) const {
  const WireTool tool = tool_of(call);
  json.member("type", tool.is_custom ? "custom_tool_call" : "function_call");
  json.member("call_id", call.call_id);
  json.member("name", tool.name);
  if (!tool.namespace_name.empty()) json.member("namespace", tool.namespace_name);
  if (tool.is_custom) {
    json.member("input", is_whole ? custom_input(call.text) : "");
  } else {
    json.member("arguments", is_whole ? call.text : std::string_view());
  }
}

void OutputWriter::write_item(JsonWriter& json, const ChatAnswer& answer, size_t index,
                              bool is_whole) const {
  const AnswerPart& part = answer.parts[index];
  const bool is_last = index + 1 == answer.parts.size();
  const bool is_cut = is_last && answer.finish &&
                      (answer.is_cut_short() ||
                       (part.kind == AnswerPart::Kind::call && !answer.finish->calls_tools));
  json.object([&] {
    json.member("id", id_of(part, index));
    json.member("status", !is_whole ? "in_progress" : is_cut ? "incomplete" : "completed");
    if (part.kind == AnswerPart::Kind::call) return write_call(json, part, is_whole);
    if (part.kind == AnswerPart::Kind::text) {
      json.member("type", "message");
      json.member("role", "assistant");
    } else {
      json.member("type", "reasoning");
      json.key("summary").array([] {});
    }
    json.key("content").array([&] {
      if (is_whole) write_content(json, part, is_whole);
    });
  });
}

void OutputWriter::add_item_event(StreamEvents& out, const ChatAnswer& answer, size_t index,
                                  bool is_whole) {
  add_event(out, is_whole ? "response.output_item.done" : "response.output_item.added",
            [&](JsonWriter& json) {
              json.member("output_index", index);
              write_item(json.key("item"), answer, index, is_whole);
            });
}

void OutputWriter::add_part_event(StreamEvents& out, std::string_view type, const AnswerPart& part,
                                  size_t index, const auto& write_members) {
  add_event(out, type, [&](JsonWriter& json) {
    json.member("item_id", id_of(part, index));
    json.member("output_index", index);
    if (part.kind != AnswerPart::Kind::call) json.member("content_index", 0);
    write_members(json);
  });
}

void OutputWriter::open_part(const ChatAnswer& answer, size_t index, StreamEvents& out) {
  const AnswerPart& part = answer.parts[index];
  add_item_event(out, answer, index, /*is_whole=*/false);
  if (part.kind == AnswerPart::Kind::call) return;
  add_part_event(out, "response.content_part.added", part, index, [&](JsonWriter& json) {
    write_content(json.key("part"), part, /*is_whole=*/false);
  });
}

// A custom tool's input is inside JSON, so it comes only once that is whole.
void OutputWriter::extend_part(const ChatAnswer& answer, const PartDelta& delta,
                               StreamEvents& out) {
  const AnswerPart& part = answer.parts[delta.index];
  if (part.kind == AnswerPart::Kind::call && tool_of(part).is_custom) return;
  const char* type = part.kind == AnswerPart::Kind::text ? "response.output_text.delta"
                     : part.kind == AnswerPart::Kind::reasoning
                         ? "response.reasoning_text.delta"
                         : "response.function_call_arguments.delta";
  add_part_event(out, type, part, delta.index, [&](JsonWriter& json) {
    json.member("delta", delta.text);
    if (part.kind == AnswerPart::Kind::text)
      write_logprobs_list(json.key("logprobs"), delta.logprobs, token_bytes_);
  });
}

void OutputWriter::close_part(const ChatAnswer& answer, size_t index, StreamEvents& out) {
  const AnswerPart& part = answer.parts[index];
  const auto add = [&](std::string_view type, const auto& write_members) {
    add_part_event(out, type, part, index, write_members);
  };
  if (part.kind != AnswerPart::Kind::call) {
    const bool is_text = part.kind == AnswerPart::Kind::text;
    add(is_text ? "response.output_text.done" : "response.reasoning_text.done",
        [&](JsonWriter& json) {
          json.member("text", part.text);
          if (is_text) write_logprobs_list(json.key("logprobs"), part.logprobs, token_bytes_);
        });
    add("response.content_part.done",
        [&](JsonWriter& json) { write_content(json.key("part"), part, /*is_whole=*/true); });
  } else if (const WireTool tool = tool_of(part); tool.is_custom) {
    const std::string input = custom_input(part.text);
    add("response.custom_tool_call_input.delta",
        [&](JsonWriter& json) { json.member("delta", input); });
    add("response.custom_tool_call_input.done",
        [&](JsonWriter& json) { json.member("input", input); });
  } else {
    add("response.function_call_arguments.done", [&](JsonWriter& json) {
      json.member("name", tool.name);
      json.member("arguments", part.text);
    });
  }
  add_item_event(out, answer, index, /*is_whole=*/true);
}

}  // namespace plait::api::responses
