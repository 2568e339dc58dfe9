// An answer as a response: whole, or as a stream of named events.
#pragma once
#include <memory>
#include <string>

#include "api/answer_builder.h"
#include "api/responses/request.h"
#include "api/token_logprobs.h"

namespace plait::api::responses {

// It stores the finished response, if the settings say so, before any client can know of its end.
std::unique_ptr<AnswerWriter> make_response_writer(std::string model, TokenBytes token_bytes,
                                                   ReplySettings settings, Store* store,
                                                   std::string owner);

}  // namespace plait::api::responses
