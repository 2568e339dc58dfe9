#include "capi/stepper.h"

#include <utility>

#include "api/openai/reply.h"
#include "base/error.h"
#include "engine/core.h"

namespace plait::capi {
namespace {

constexpr std::string_view kImagesField = "prompt_images";

void insert_images(std::string_view text, const Engine& engine, Request& request) {
  api::Body body(text);
  const api::Field list = body[kImagesField];
  api::ImageReader reader;
  std::vector<Image> images;
  for (size_t index = 0; index < list.size(); ++index) {
    if (auto image = reader.read(list[index], list[index]["url"])) images.push_back(*image);
  }
  reader.finish(engine);

  const std::vector<TokenId> given = std::exchange(request.prompt, {});
  auto done = given.begin();
  for (size_t index = 0; index < images.size(); ++index) {
    const api::Field field = list[index]["offset"];
    const int offset = field.as<int>();
    if (offset < done - given.begin() || offset > std::ssize(given)) {
      field.reject_as_not("an index into the prompt's tokens, and no less than the one before");
    }
    request.prompt.insert(request.prompt.end(), done, given.begin() + offset);
    done = given.begin() + offset;
    engine::Core::of(engine).processor().append_image(images[index], request);
  }
  request.prompt.insert(request.prompt.end(), done, given.end());
}

}  // namespace

Stepper::Stepper(Engine& engine)
    : engine_(engine), vocabulary_(api::openai::Vocabulary::of(engine)) {}

void Stepper::add_request(RequestId id, std::string_view body) {
  api::openai::CompletionRequest request =
      api::openai::parse_request(api::openai::Endpoint::completions, body);
  const bool has_images = std::erase(request.unknown_fields, kImagesField) > 0;
  if (!request.unknown_fields.empty()) {
    reject(request.unknown_fields[0], "A request has no field {}.",
           api::excerpt(request.unknown_fields[0]));
  }
  if (request.prompts.size() != 1) reject("prompt", "Add each prompt as a request of its own.");
  if (request.echo) reject("echo", "echo is supported only by /v1/completions.");
  request.config.adapter = request.model;
  api::openai::tokenize_prompts(request, engine_);
  Request added{.id = id,
                .prompt = std::move(request.prompts[0].tokens),
                .config = std::move(request.config)};
  if (has_images) insert_images(body, engine_, added);
  engine_.add_request(std::move(added));
}

std::optional<std::string> Stepper::step() {
  const std::lock_guard lock(stepping_);
  if (!engine_.has_work()) return std::nullopt;
  std::string out;
  JsonWriter json(out);
  json.array([&] {
    for (const RequestOutput& output : engine_.step()) write_output(json, output);
  });
  return out;
}

void Stepper::write_output(JsonWriter& json, const RequestOutput& output) const {
  json.object([&] {
    json.member("id", output.id);
    json.key("samples").array([&] {
      for (const SampleOutput& sample : output.samples) write_sample(json, sample);
    });
    json.key("usage");
    output.finished ? api::openai::write_usage(json, output.usage) : json.value(nullptr);
    json.key("error");
    if (output.error.empty()) return json.value(nullptr);
    json.object([&] {
      json.member("message", output.error);
      json.member("field", output.error_field);
    });
  });
}

void Stepper::write_sample(JsonWriter& json, const SampleOutput& sample) const {
  api::openai::LogprobsWriter logprobs(api::openai::Endpoint::chat, vocabulary_);
  for (const Logprobs& entry : sample.logprobs) logprobs.add(entry);
  const std::optional<FinishReason> reason = sample.finish_reason;
  json.object([&] {
    json.member("index", sample.index);
    json.member("text", sample.text);
    json.key("tokens").array_of(sample.tokens);
    json.key("logprobs");
    logprobs.empty() ? json.value(nullptr) : logprobs.move_to(json);
    json.key("finish_reason");
    reason ? json.value(*reason == FinishReason::length ? "length" : "stop") : json.value(nullptr);
  });
}

}  // namespace plait::capi
