// A request's budget for thinking, in the tags and the tokens of its model.
#pragma once
#include <memory>

#include "engine/load/text_processor.h"
#include "sampling/thinking_budget.h"

namespace plait::engine {

// Gives null if there is no budget. The processor must outlive the result.
std::shared_ptr<const sampling::ThinkingBudget> thinking_budget_for(const Request& request,
                                                                    const TextProcessor& processor);

}  // namespace plait::engine
