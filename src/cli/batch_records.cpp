#include "cli/batch_records.h"

#include "api/field.h"
#include "base/error.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/strings.h"

namespace plait::cli {
namespace {

constexpr std::string_view kNoError = R"("error":null})";

Json parse_batch_line(const Line& line) {
  if (line.is_too_long) {
    reject("", "The line is over the limit of {}.", format_bytes(kMaxBatchLineBytes));
  }
  Json value;
  try {
    value = parse_json(line.text, "The line", kMaxBatchLineBytes / 2);
  } catch (const Error& error) {
    throw RequestError("", error.what());
  }
  if (!value.is_object()) reject("", "The line must be a JSON object, with one request in it.");
  return value;
}

api::Route route_named_by(const api::Field& url) {
  const std::optional<api::Route> route = api::route_at(url.as<std::string>());
  if (route == api::Route::chat_completions || route == api::Route::completions ||
      route == api::Route::embeddings || route == api::Route::rerank) {
    return *route;
  }
  url.reject_as_not("/v1/chat/completions, /v1/completions, /v1/embeddings or /v1/rerank");
}

api::Route route_implied_by(const api::Field& body) {
  if (body["messages"]) return api::Route::chat_completions;
  if (body["prompt"]) return api::Route::completions;
  if (body["input"]) return api::Route::embeddings;
  if (body["documents"]) return api::Route::rerank;
  reject("", "The line needs messages, prompt, input or documents, or else a url and a body.");
}

// Resuming a job reads records by their start and end, so the order of the members is fixed.
std::string record_line(const RecordLabel& label, const auto& write_outcome) {
  return json_object([&](JsonWriter& json) {
           json.member("id", label.id);
           json.key("custom_id").raw(label.custom_id_json);
           write_outcome(json);
         }) +
         '\n';
}

}  // namespace

BatchRequest read_batch_request(const Line& line, const Json& defaults, RecordLabel& label) {
  Json value = parse_batch_line(line);
  label.custom_id_json = dump_json(value.value("custom_id", Json()));
  value.erase("custom_id");

  const api::Field whole(&value, "");
  const bool is_bare = !whole["url"] && !whole["body"];
  if (!is_bare) {
    if (!whole["body"].is_object()) whole["body"].reject_as_not("an object");
    if (whole["method"].maybe<std::string>().value_or("POST") != "POST") {
      whole["method"].reject_as_not("\"POST\"");
    }
  }
  const api::Route route = whole["url"] ? route_named_by(whole["url"])
                                        : route_implied_by(is_bare ? whole : whole["body"]);
  Json& body = is_bare ? value : value["body"];
  if (route != api::Route::embeddings && route != api::Route::rerank) {
    for (const auto& field : defaults.items()) {
      if (body[field.key()].is_null()) body[field.key()] = field.value();
    }
  }
  return {route, dump_json(body)};
}

std::string answer_record(const RecordLabel& label, std::string_view body) {
  return record_line(label, [&](JsonWriter& json) {
    json.key("response").object([&] {
      json.member("status_code", 200);
      json.member("request_id", label.id);
      json.key("body").raw(body);
    });
    json.member("error", nullptr);
  });
}

std::string error_record(const RecordLabel& label, const Error& error) {
  const auto* refusal = dynamic_cast<const RequestError*>(&error);
  return record_line(label, [&](JsonWriter& json) {
    json.member("response", nullptr);
    json.key("error").object([&] {
      json.member("code", refusal ? "invalid_request" : "server_error");
      json.member("message", error.what());
      json.key("param").text_or_null(refusal ? refusal->field() : "");
      json.member("line", label.line_number);
    });
  });
}

std::string record_start(std::string_view id) { return fmt::format(R"({{"id":"{})", id); }

std::string_view id_of_record(std::string_view record) {
  if (!record.starts_with(record_start(kBatchIdPrefix))) return {};
  record.remove_prefix(record_start("").size());
  return record.substr(0, record.find('"'));
}

// Only an error has a null response. Within a string, those quotes would be escaped.
bool is_error_record(std::string_view record) {
  return !trim(record).ends_with(kNoError) &&
         record.find(R"(,"response":null,"error":{"code":)") != record.npos;
}

}  // namespace plait::cli
