#include "engine/loop/embedder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/utf8.h"
#include "engine/load/weights.h"
#include "engine/loop/failed_step.h"
#include "models/embedding.h"

namespace plait::engine {
namespace {

int pages_of(int tokens) { return ceil_div(tokens, kPageTokens); }

bool uses_chat_template(const formats::EmbeddingSettings& settings,
                        const TextProcessor& processor) {
  using Chat = formats::EmbeddingSettings::Chat;
  return settings.chat == Chat::always ||
         (settings.chat == Chat::if_it_has_a_template && processor.chat_template());
}

}  // namespace

// sentence-transformers gives a template that seems to expect them a list of parts for a message.
void check_chat_template(const ModelSpec& model, const TextProcessor& processor) {
  const formats::EmbeddingSettings& settings = *model.embedding;
  if (!uses_chat_template(settings, processor)) return;
  if (!processor.chat_template()) {
    fail("{} lists `message` in modality_config, but has no chat template. Download it again.",
         model.files.name());
  }
  constexpr std::string_view kSignsOfParts[] = {"content[0]", ".type", "'type'", "\"type\"",
                                                "message.content["};
  const auto is_mentioned = [&](auto sign) { return processor.chat_template()->mentions(sign); };
  if (settings.message_format == "flat" ||
      (settings.message_format == "auto" && std::ranges::none_of(kSignsOfParts, is_mentioned))) {
    return;
  }
  fail(
      "{} gives its chat template messages in the format \"structured\", which plait does not "
      "support. If the template also takes a plain string, save the model with "
      "sentence-transformers and set modality_config.message.format to \"flat\" in "
      "sentence_bert_config.json.",
      model.files.name());
}

Embedder::Embedder(const ModelSpec& model, TextProcessor processor, const Plan& plan,
                   Device& device)
    : processor_(std::move(processor)),
      settings_(model.embedding.value()),
      capacity_(plan.capacity(model)),
      width_(model.hparams.hidden_size),
      longest_input_(plan.memory.max_embedding_input),
      layout_(model.program.cache),
      pooler_(settings_, width_),
      group_pages_(capacity_.pages / static_cast<int>(layout_.groups.size())),
      page_tables_(std::min(capacity_.segments, group_pages_),
                   std::vector<std::vector<PageId>>(layout_.groups.size())) {
  check_chat_template(model, processor_);
  executor_ =
      device.backend().bind(model.program, load_weights(model, device.backend()), capacity_);
  for (const program::CacheGroup& group : layout_.groups) PLAIT_CHECK(group.window.size == 0);
  PLAIT_CHECK(pages_of(longest_input_) <= group_pages_);
  PLAIT_CHECK(!model.hparams.is_encoder || longest_input_ <= capacity_.step_tokens);
}

std::vector<TokenId> Embedder::tokenize(std::string_view text,
                                        std::optional<int> max_tokens) const {
  if (text.empty()) reject("input", "An input is an empty string. It needs some text.");
  if (!uses_chat_template(settings_, processor_)) {
    return processor_.encode(settings_.prompt + utf8::repair(text), true, "input", max_tokens);
  }
  Conversation conversation{.template_kwargs_json = settings_.template_kwargs_json,
                            .add_generation_prompt = settings_.add_generation_prompt};
  if (!settings_.prompt.empty()) conversation.messages.push_back({"system", settings_.prompt});
  conversation.messages.push_back({"user", utf8::repair(text)});
  try {
    return processor_.chat_prompt(conversation, max_tokens);
  } catch (const RequestError& error) {
    throw RequestError("input", error.what(), error.code());
  }
}

// Only as much of a long text is read as surely fills the input. Where it is cut, its tokens may
// differ, so that place is far past those that are kept.
std::vector<TokenId> Embedder::truncated(std::string_view text,
                                         const Truncation& truncation) const {
  constexpr int kNoLimit = 1 << 28;
  for (size_t bytes = size_t{16} * (longest_input_ + 64);; bytes *= 2) {
    const size_t size = std::min(bytes, text.size());
    std::vector<TokenId> ids =
        tokenize(text.substr(truncation.keeps_end ? text.size() - size : 0, size), kNoLimit);
    if (size < text.size() && std::ssize(ids) < std::int64_t{2} * longest_input_ + 64) continue;
    truncate(ids, truncation);
    ids.shrink_to_fit();
    return ids;
  }
}

void Embedder::truncate(std::vector<TokenId>& ids, const Truncation& truncation) const {
  const int limit = std::min(truncation.max_tokens.value_or(longest_input_), longest_input_);
  if (std::ssize(ids) <= limit) return;
  // What any two inputs share at the end that is cut is not their text, but a special token or
  // such.
  const std::vector<TokenId> one = tokenize("a");
  const std::vector<TokenId> other = tokenize("the");
  const auto shared_with = [&](const std::vector<TokenId>& input) {
    return truncation.keeps_end
               ? std::ranges::mismatch(one, input).in1 - one.begin()
               : std::mismatch(one.rbegin(), one.rend(), input.rbegin(), input.rend()).first -
                     one.rbegin();
  };
  const auto frame = std::min(shared_with(other), shared_with(ids));
  if (limit < std::ssize(one)) {
    reject("truncate_prompt_tokens", "An input cannot be cut to {} tokens. The shortest has {}.",
           limit, one.size());
  }
  const auto cut = ids.begin() + (truncation.keeps_end ? frame : limit - frame);
  ids.erase(cut, cut + (std::ssize(ids) - limit));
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
    if (input.computed_tokens == 0) {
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
    return retry_after(fault);
  }

  int row = 0;
  for (const backend::Segment& segment : batch_.segments) {
    Input& input = queue_.begin()->second;
    for (int at = 0; at < segment.token_count; ++at)
      pooler_.add(input.computed_tokens++, states[row++]);
    if (input.computed_tokens < std::ssize(input.request.input)) break;
    auto vector = pooler_.vector(input.request.dimensions.value_or(width_));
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
