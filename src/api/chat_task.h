// The task that answers one chat with one sample, in any protocol.
#pragma once
#include <memory>

#include "api/answer_builder.h"
#include "chat/prepare.h"

namespace plait::api {

// `held_bytes` is what the writer and the answer's parser keep of the request. Throws what the
// engine would for the request, so that the caller can put it in its protocol's words.
std::unique_ptr<Task> make_chat_task(const Engine& engine, chat::PreparedChat chat,
                                     std::unique_ptr<AnswerWriter> writer, StreamFormat format,
                                     size_t held_bytes);

// Gives `format` if the request asks for a stream and may have one.
inline StreamFormat stream_format_if(bool is_asked, const RequestContext& context,
                                     StreamFormat format) {
  return is_asked && context.streaming == Streaming::as_asked ? format : StreamFormat::none;
}

}  // namespace plait::api
