// The routes that run a model.
#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <utility>

#include "api/chat_task.h"
#include "api/embedding_task.h"
#include "api/ollama/reply.h"
#include "api/ollama/request.h"
#include "api/ollama/routes.h"
#include "api/openai/request.h"
#include "api/settings.h"
#include "base/error.h"
#include "base/json_writer.h"
#include "engine/core.h"

namespace plait::api::ollama {
namespace {

// In a raw prompt, Ollama's users write [img-0] for the first image. Gives the images in the order
// of these tags, which become the model's own markers, unless one is missing.
std::vector<Image> place_tagged_images(Message& question, const engine::TextProcessor& processor) {
  std::string& prompt = *question.content;
  std::vector<Image> images;
  std::map<size_t, size_t> tagged;  // Each image's index, by the place of its tag.
  for (const MessageImage& each : question.images) {
    tagged[prompt.find(fmt::format("[img-{}]", images.size()))] = images.size();
    images.push_back(each.image);
  }
  if (tagged.contains(prompt.npos)) return images;
  for (size_t place = images.size(); place-- > 0; tagged.erase(std::prev(tagged.end()))) {
    const auto [at, index] = *tagged.rbegin();
    prompt.replace(at, prompt.find(']', at) + 1 - at, processor.image_prompts()->marker().in_text);
    images[place] = question.images[index].image;
  }
  return images;
}

chat::PreparedChat prepare_raw_prompt(AnswerRequest& request, const ServedModel& model) {
  Message& question = request.chat.conversation.messages.back();
  const std::vector<Image> images = place_tagged_images(question, model.processor());
  Request raw = model.processor().raw_request(*question.content, images, request.context.empty(),
                                              model.max_tokens);
  return chat::prepare_raw(model.engine, std::move(raw.prompt), std::move(request.chat.config),
                           std::move(raw.images));
}

// The model would read the placeholders of an image that it no longer has. A lone one proves
// nothing, since a model that has no token for them borrows an ordinary one.
void check_context(const std::vector<TokenId>& context, const engine::TextProcessor& processor) {
  processor.check_ids(context, "context");
  const auto& images = processor.image_prompts();
  if (images &&
      std::search_n(context.begin(), context.end(), 2, images->placeholder()) != context.end()) {
    reject("context", "context cannot hold the image that its answer had. Use /api/chat.");
  }
}

chat::PreparedChat prepare_prompt(AnswerRequest& request, const ServedModel& model) {
  ChatRequest& asked = request.chat;
  std::string& prompt = *asked.conversation.messages.back().content;
  if (!request.suffix.empty()) {
    Request gap = model.engine.infill_request({std::move(prompt), std::move(request.suffix)});
    asked.config.stop_token_ids = std::move(gap.config.stop_token_ids);
    return chat::prepare_raw(model.engine, std::move(gap.prompt), std::move(asked.config));
  }
  const engine::TextProcessor& processor = model.processor();
  // A base model continues the prompt, as it does in Ollama.
  const bool is_raw =
      request.is_raw || (!processor.chat_template() && asked.conversation.messages.size() == 1);
  chat::PreparedChat prepared =
      is_raw ? prepare_raw_prompt(request, model) : chat::prepare(model.engine, std::move(asked));
  check_context(request.context, processor);
  prepared.prompt.insert(prepared.prompt.begin(), request.context.begin(), request.context.end());
  for (ImageSpan& span : prepared.images) span.start += static_cast<int>(request.context.size());
  return prepared;
}

std::unique_ptr<Task> prepare_answer(AnswerRequest request, bool is_chat, size_t body_bytes,
                                     const RequestContext& context) {
  warn_of_unknown_fields(request.unknown_fields);
  const bool is_empty = request.chat.conversation.messages.empty();
  if (is_empty && request.keep_alive == 0) {
    if (const auto name = context.models.runtime().unload(request.model)) {
      return make_answered_task(empty_answer_json({.model = *name, .is_chat = is_chat}, "unload"));
    }
  }
  context.models.set_keep_alive(request.keep_alive);
  const ServedModel& model = context.models.generator(request.model, request.chat.config);
  ReplyOptions options{.model = model.name, .is_chat = is_chat, .token_bytes = model.token_bytes()};
  if (is_empty) return make_answered_task(empty_answer_json(std::move(options), "load"));
  engine::Core::of(model.engine).check_generates();
  request.images.finish(model.engine);
  size_t held_bytes = request.chat.tools.empty() ? 0 : body_bytes - request.images.body_bytes();
  const bool gives_context = !is_chat && !request.is_raw && request.suffix.empty();
  chat::PreparedChat prepared = is_chat ? chat::prepare(model.engine, std::move(request.chat))
                                        : prepare_prompt(request, model);
  if (gives_context) {
    options.context = prepared.prompt;
    held_bytes += prepared.prompt.size() * sizeof(TokenId);
  }
  return make_chat_task(model.engine, std::move(prepared), make_line_writer(std::move(options)),
                        stream_format_if(request.stream, context, StreamFormat::ndjson),
                        held_bytes);
}

class VectorsWriter final : public EmbeddingWriter {
 public:
  // Without a model's name, it writes the older route's reply.
  explicit VectorsWriter(std::optional<std::string_view> model) : is_list_(model.has_value()) {
    json_.begin_object();
    if (!is_list_) return;
    json_.member("model", *model);
    json_.key("embeddings").begin_array();
  }

  void add(const RequestOutput& output) override {
    (is_list_ ? json_ : json_.key("embedding")).array_of(output.embedding);
  }
  size_t held_back_bytes() const override { return body_.size(); }

  std::string take_body(const Usage& usage) override {
    if (is_list_) {
      json_.end_array();
      const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start_;
      json_.member("total_duration", time.count());
      json_.member("load_duration", 0);
      json_.member("prompt_eval_count", usage.prompt_tokens);
    }
    json_.end_object();
    return std::move(body_);
  }

 private:
  const bool is_list_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::string body_;
  JsonWriter json_{body_};
};

std::unique_ptr<Task> prepare_vectors(Body& body, const Field& input, bool is_list,
                                      const RequestContext& context) {
  body["options"];
  context.models.set_keep_alive(read_keep_alive(body));
  const ServedModel& model = context.models.embedder(read_model_name(body));
  const bool truncates = body["truncate"].maybe<bool>().value_or(true);
  std::optional<int> dimensions = body["dimensions"].maybe<int>();
  if (dimensions == 0) dimensions.reset();
  warn_of_unknown_fields(body.unread_keys());

  const engine::Embedder& embedder = engine::Core::of(model.engine).embedder();
  const engine::EmbeddingText encoder = engine::Core::of(model.engine).embedding_text();
  std::vector<openai::Prompt> texts;
  if (!input.is_unset()) texts = openai::read_prompts(input);
  std::vector<std::vector<TokenId>> inputs;
  for (openai::Prompt& text : texts) {
    try {
      if (text.tokens.empty()) {
        text.tokens = truncates ? encoder.truncated(text.text, {})
                                : encoder.tokenize(text.text, model.max_tokens);
      }
      embedder.check({.input = text.tokens});
    } catch (const RequestError& error) {
      throw with_input_index(error, inputs.size(), texts.size());
    }
    inputs.push_back(std::move(text.tokens));
  }
  const auto name = is_list ? std::optional<std::string_view>(model.name) : std::nullopt;
  return make_embedding_task(std::move(inputs), dimensions, std::make_unique<VectorsWriter>(name));
}

}  // namespace

std::unique_ptr<Task> prepare_chat(std::string_view body, const RequestContext& context) {
  return prepare_answer(parse_chat_request(body, context.fetches), /*is_chat=*/true, body.size(),
                        context);
}

std::unique_ptr<Task> prepare_generate(std::string_view body, const RequestContext& context) {
  return prepare_answer(parse_generate_request(body, context.fetches), /*is_chat=*/false,
                        body.size(), context);
}

std::unique_ptr<Task> prepare_embed(std::string_view text, const RequestContext& context) {
  Body body(text);
  return prepare_vectors(body, body["input"], /*is_list=*/true, context);
}

std::unique_ptr<Task> prepare_embeddings(std::string_view text, const RequestContext& context) {
  Body body(text);
  const Field prompt = body["prompt"];
  if (prompt.maybe<std::string>().value_or("").empty()) {
    return make_answered_task(R"({"embedding":[]})");
  }
  return prepare_vectors(body, prompt, /*is_list=*/false, context);
}

}  // namespace plait::api::ollama
