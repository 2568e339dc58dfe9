// Builds the grammar that constrains a chat answer to its tools and format, after any reasoning.
#pragma once
#include <optional>

#include "chat/answer_form.h"
#include "plait/request.h"

namespace plait::chat {

// `format` is from response_format. A schema that cannot be enforced stays in the result, for the
// engine to refuse, only if its tool is strict or a call is required.
std::optional<Constraint> answer_constraint(AnswerForm form,
                                            const std::optional<Constraint>& format);

}  // namespace plait::chat
