#include "engine/loop/embedder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"
#include "engine/load/weights.h"
#include "models/embedding.h"
#include "text/bert_steps.h"

namespace plait::engine {
namespace {

int pages_of(int tokens) { return ceil_div(tokens, kPageTokens); }

}  // namespace

Embedder::Embedder(const ModelSpec& model, TextProcessor processor, const Plan& plan,
                   Device& device)
    : processor_(std::move(processor)),
      settings_(model.embedding.value()),
      capacity_(plan.capacity(model)),
      width_(model.hparams.hidden_size),
      longest_input_(plan.memory.max_embedding_input),
      executor_(
          device.backend().bind(model.program, load_weights(model, device.backend()), capacity_)),
      pooler_(settings_, width_),
      page_tables_(std::min(capacity_.segments, capacity_.pages)) {
  PLAIT_CHECK(model.program.cache.group_windows == std::vector{0});
  PLAIT_CHECK(pages_of(longest_input_) <= capacity_.pages);
  PLAIT_CHECK(!model.hparams.is_encoder || longest_input_ <= capacity_.step_tokens);
}

std::vector<TokenId> Embedder::tokenize(std::string_view text) const {
  if (text.empty()) reject("input", "An input is an empty string. It needs some text.");
  std::string whole = settings_.prompt + utf8::repair(text);
  if (settings_.lowercase)
    text::normalize_bert(std::exchange(whole, {}), {.lowercase = true}, whole);
  return processor_.encode(whole, true, "input");
}

void Embedder::check(const EmbeddingRequest& request) const {
  if (const auto dimensions = request.dimensions;
      dimensions && (*dimensions < 1 || *dimensions > width_)) {
    reject("dimensions",
           "dimensions must be from 1 to {}, the size of this model's vectors, not {}.", width_,
           *dimensions);
  }
  if (request.input.empty()) reject("input", "An input is empty. It needs at least one token.");
  if (std::ssize(request.input) > longest_input_) {
    reject_as_too_long("input", longest_input_, "but an input has {}. Split it into shorter texts.",
                       request.input.size());
  }
  processor_.check_ids(request.input, "input");
}

void Embedder::add(Input input) {
  const RequestId id = input.request.id;
  places_[id] = queue_.insert(queue_.end(), std::move(input));
}

void Embedder::abort(RequestId id) {
  if (const auto entry = places_.extract(id)) queue_.erase(entry.mapped());
}

// An input that is longer than a step runs in pieces, from the front of the queue.
void Embedder::fill_batch() {
  batch_.tokens.clear();
  batch_.segments.clear();
  const auto now = std::chrono::steady_clock::now();
  PageId next_page = 0;
  for (Input& input : queue_) {
    const std::span<const TokenId> rest = std::span(input.request.input).subspan(input.computed);
    const int room = capacity_.step_tokens - static_cast<int>(batch_.tokens.size());
    const int count = std::min(static_cast<int>(rest.size()), room);
    const int pages = pages_of(input.computed + count);
    const size_t place = batch_.segments.size();
    if (place == page_tables_.size() || next_page + pages > capacity_.pages ||
        (place > 0 && count < std::ssize(rest))) {
      break;
    }
    std::vector<PageId>& table = page_tables_[place];
    table.resize(pages);
    std::iota(table.begin(), table.end(), next_page);
    next_page += pages;
    batch_.segments.push_back({input.computed, count, {&table, 1}});
    batch_.tokens.insert(batch_.tokens.end(), rest.begin(), rest.begin() + count);
    if (input.computed == 0) {
      input.queue_seconds = std::chrono::duration<double>(now - input.arrival).count();
    }
  }
}

std::vector<RequestOutput> Embedder::step() {
  fill_batch();
  std::vector<RequestOutput> outputs;
  backend::Rows states{};
  try {
    executor_->submit(batch_);
    executor_->wait();
    states = executor_->read(models::kHiddenStates);
  } catch (const EngineFailure&) {
    throw;
  } catch (const std::exception& fault) {
    log::error("A step failed, which ends {} inputs: {}", batch_.segments.size(), fault.what());
    while (outputs.size() < batch_.segments.size()) {
      outputs.push_back(finish_first(fmt::format("The engine failed: {}", fault.what())));
    }
    return outputs;
  }

  int row = 0;
  for (const backend::Segment& segment : batch_.segments) {
    Input& input = queue_.front();
    for (int at = 0; at < segment.token_count; ++at) pooler_.add(input.computed++, states[row++]);
    if (input.computed < std::ssize(input.request.input)) break;
    auto vector = pooler_.vector(input.request.dimensions.value_or(width_));
    outputs.push_back(finish_first(
        vector ? ""
               : "The model gave a vector that is NaN or infinite. Its weights may be damaged, or "
                 "its values may be too large for 16 bits, which --quantization f32 would cure."));
    if (vector) outputs.back().embedding = std::move(*vector);
  }
  return outputs;
}

RequestOutput Embedder::finish_first(std::string error) {
  const Input& input = queue_.front();
  RequestOutput output{.id = input.request.id,
                       .finished = true,
                       .usage = {.prompt_tokens = static_cast<int>(input.request.input.size()),
                                 .queue_seconds = input.queue_seconds},
                       .error = std::move(error)};
  finished_tokens_ += input.computed;
  abort(output.id);
  return output;
}

void Embedder::add_to(EngineStats& stats) const {
  const int computed = idle() ? 0 : queue_.front().computed;
  const int running = computed > 0 ? 1 : 0;
  stats.requests_running += running;
  stats.requests_waiting += static_cast<int>(queue_.size()) - running;
  stats.kv_pages += capacity_.pages;
  stats.kv_pages_in_use += pages_of(computed);
  stats.prompt_tokens += finished_tokens_;
}

}  // namespace plait::engine
