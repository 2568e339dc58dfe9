#include "engine/loop/embedder.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "engine/load/weights.h"
#include "engine/loop/failed_step.h"
#include "models/embedding.h"

namespace plait::engine {
namespace {

int pages_of(int tokens) { return ceil_div(tokens, kPageTokens); }

}  // namespace

Embedder::Embedder(const ModelSpec& model, TextProcessor processor, const Plan& plan,
                   Device& device)
    : processor_(std::move(processor)),
      settings_(model.embedding.value()),
      capacity_(plan.capacity(model)),
      width_(model.program[model.program.outputs[0].value].width),
      picks_rows_(model.program.outputs[0].rows == program::Output::Rows::picked),
      reads_token_types_(model.hparams.reads_token_types),
      longest_input_(plan.memory.max_embedding_input),
      layout_(model.program.cache),
      pooler_(settings_.normalize && !settings_.reranks(), width_),
      group_pages_(capacity_.pages / static_cast<int>(layout_.groups.size())),
      page_tables_(std::min(capacity_.segments, group_pages_),
                   std::vector<std::vector<PageId>>(layout_.groups.size())) {
  check_chat_template(model, processor_);
  if (settings_.reranks()) pair_encoder_.emplace(model, processor_, longest_input_);
  executor_ =
      device.backend().bind(model.program, load_weights(model, device.backend()), capacity_);
  for (const program::CacheGroup& group : layout_.groups) PLAIT_CHECK(group.window.size == 0);
  PLAIT_CHECK(pages_of(longest_input_) <= group_pages_);
  PLAIT_CHECK(!model.hparams.is_encoder || longest_input_ <= capacity_.step_tokens);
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
    reject_as_too_long("input", longest_input_,
                       "but an input has {}. Split it into shorter texts, or set truncate to true, "
                       "or start with --auto-truncate.",
                       request.input.size());
  }
  processor_.check_ids(request.input, "input");
}

// An input never joins the round under way, so a stream of new clients cannot keep it from ending.
void Embedder::add(Input input) {
  std::int64_t round = idle() ? 0 : queue_.begin()->first.first + 1;
  if (const auto name = input.request.client) {
    Client& client = clients_[*name];
    if (client.inputs++ > 0) round = std::max(round, client.last_round + 1);
    client.last_round = round;
  }
  const Place place(round, arrivals_++);
  places_[input.request.id] = place;
  queue_.emplace(place, std::move(input));
}

void Embedder::abort(RequestId id) {
  const auto place = places_.extract(id);
  if (!place) return;
  const auto name = queue_.extract(place.mapped()).mapped().request.client;
  if (name && --clients_.at(*name).inputs == 0) clients_.erase(*name);
}

// An input that is longer than a step runs in chunks, once it is at the front of the queue.
void Embedder::fill_batch() {
  batch_.tokens.clear();
  batch_.segments.clear();
  token_types_.clear();
  const auto now = std::chrono::steady_clock::now();
  PageId next_page = 0;
  for (auto& entry : queue_) {
    Input& input = entry.second;
    const std::span<const TokenId> rest =
        std::span(input.request.input).subspan(input.computed_tokens);
    const int room = capacity_.step_tokens - static_cast<int>(batch_.tokens.size());
    const int count = std::min(static_cast<int>(rest.size()), room);
    const int pages = pages_of(input.computed_tokens + count);
    const size_t place = batch_.segments.size();
    if (place == page_tables_.size() || next_page + pages > group_pages_ ||
        (place > 0 && count < std::ssize(rest))) {
      break;
    }
    for (PageId first = next_page; std::vector<PageId> & table : page_tables_[place]) {
      table.resize(pages);
      std::iota(table.begin(), table.end(), first);
      first += group_pages_;
    }
    next_page += pages;
    batch_.segments.push_back(
        {.first_position = input.computed_tokens,
         .token_count = count,
         .page_tables = page_tables_[place],
         .long_rope = layout_.uses_long_rope(static_cast<int>(input.request.input.size()))});
    batch_.tokens.insert(batch_.tokens.end(), rest.begin(), rest.begin() + count);
    for (int at = 0; reads_token_types_ && at < count; ++at) {
      token_types_.push_back(at < input.request.second_type_from.value_or(count) ? 0.0F : 1.0F);
    }
    if (input.computed_tokens == 0) {
      input.queue_seconds = std::chrono::duration<double>(now - input.arrival).count();
    }
  }
  batch_.input = token_types_;
}

// Gives the vector of each segment that ends an input, which all but perhaps the last do.
Embedder::Vectors Embedder::pool_batch() {
  const bool takes_first = settings_.pooling == formats::Pooling::first_token;
  const backend::Rows states =
      picks_rows_ ? backend::Rows() : executor_->read(models::kHiddenStates);
  backend::Rows picked{};
  std::vector<int> rows;
  for (int row = 0; const backend::Segment& segment : batch_.segments) {
    rows.push_back(takes_first ? row : row + segment.token_count - 1);
    row += segment.token_count;
  }

  Vectors vectors;
  auto next = queue_.begin();
  for (int place = 0; place < std::ssize(rows); ++place) {
    const backend::Segment& segment = batch_.segments[place];
    const EmbeddingRequest& request = (next++)->second.request;
    if (!picks_rows_) {
      for (int at = 0; at < segment.token_count; ++at) {
        pooler_.add(states[rows[place] - segment.token_count + 1 + at],
                    segment.first_position + at == 0);
      }
    } else {
      const int slot = place % capacity_.picked_rows;
      if (slot == 0) {
        const auto rest = std::span(rows).subspan(place);
        executor_->pick(rest.first(std::min<size_t>(rest.size(), capacity_.picked_rows)));
        picked = executor_->read(models::kHiddenStates);
      }
      if (!takes_first || segment.first_position == 0) pooler_.add(picked[slot], true);
    }
    if (segment.first_position + segment.token_count < std::ssize(request.input)) break;
    vectors.push_back(pooler_.vector(request.dimensions.value_or(width_)));
  }
  return vectors;
}

std::vector<RequestOutput> Embedder::step() {
  fill_batch();
  Vectors vectors;
  try {
    executor_->submit(batch_);
    executor_->wait();
    vectors = pool_batch();
  } catch (const EngineFailure&) {
    throw;
  } catch (const std::exception& fault) {
    return retry_after(fault);
  }

  std::vector<RequestOutput> outputs;
  for (const backend::Segment& segment : batch_.segments) {
    Input& input = queue_.begin()->second;
    input.computed_tokens += segment.token_count;
    if (outputs.size() == vectors.size()) break;
    auto& vector = vectors[outputs.size()];
    outputs.push_back(finish(
        input,
        vector ? ""
               : "The model gave a vector that is NaN or infinite. Its weights may be damaged, or "
                 "its values may be too large for 16 bits, which --quantization f32 would cure."));
    if (vector) outputs.back().embedding = std::move(*vector);
  }
  return outputs;
}

// The inputs of the failed step start again, unless the fault keeps coming back.
std::vector<RequestOutput> Embedder::retry_after(const std::exception& fault) {
  std::vector<RequestOutput> outputs;
  auto next = queue_.begin();
  for (size_t count = batch_.segments.size(); count > 0; --count) {
    Input& input = (next++)->second;
    input.computed_tokens = 0;
    if (++input.failed_steps == kMaxFailedSteps)
      outputs.push_back(finish(input, failed_step_error(fault)));
  }
  log::error("A step failed: {}. Its inputs start again, but for {} that failed {} times.",
             fault.what(), outputs.size(), kMaxFailedSteps);
  return outputs;
}

RequestOutput Embedder::finish(const Input& input, std::string error) {
  RequestOutput output{.id = input.request.id,
                       .finished = true,
                       .usage = {.prompt_tokens = static_cast<int>(input.request.input.size()),
                                 .queue_seconds = input.queue_seconds},
                       .error = std::move(error)};
  finished_tokens_ += input.computed_tokens;
  abort(output.id);
  return output;
}

void Embedder::add_to(EngineStats& stats) const {
  const int computed = idle() ? 0 : queue_.begin()->second.computed_tokens;
  const int running = computed > 0 ? 1 : 0;
  stats.requests_running += running;
  stats.requests_waiting += static_cast<int>(queue_.size()) - running;
  stats.kv_pages += capacity_.pages;
  stats.kv_pages_in_use += pages_of(computed);
  stats.prompt_tokens += finished_tokens_;
}

}  // namespace plait::engine
