// OpenAI's batch format: a line of input as a request, and its outcome as a line of output.
#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "api/routes.h"
#include "base/json_fwd.h"
#include "cli/batch_input.h"

namespace plait::cli {

// What a record says of the line that it answers.
struct RecordLabel {
  std::string id;
  std::int64_t line_number = 0;
  std::int64_t line_index = 0;
  std::string custom_id_json = "null";
};

struct BatchRequest {
  api::Route route;
  std::string body;
};

// Takes a batch line or a bare body. Sets the label's custom id before it may throw RequestError.
BatchRequest read_batch_request(const Line& line, const Json& defaults, RecordLabel& label);

// Both results include the line end.
std::string answer_record(const RecordLabel& label, std::string_view body);
std::string error_record(const RecordLabel& label, const Error& error);

// How a record starts if its id starts with `id`.
std::string record_start(std::string_view id);
std::string_view id_of_record(std::string_view record);  // It is empty if the text is no record.
bool is_error_record(std::string_view record);

}  // namespace plait::cli
