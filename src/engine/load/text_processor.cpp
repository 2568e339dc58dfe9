#include "engine/load/text_processor.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/memory_ledger.h"
#include "base/strings.h"
#include "base/units.h"
#include "engine/load/next_turn.h"
#include "engine/load/text_files.h"
#include "engine/request_defaults.h"
#include "formats/gguf/generation.h"
#include "formats/vision/tower_files.h"

namespace plait::engine {
namespace {

text::ChatTemplate given_template(const std::string& option,
                                  const text::SpecialTokenTexts& tokens) {
  const bool is_source =
      option.find("{{") != std::string::npos || option.find("{%") != std::string::npos;
  try {
    return is_source ? text::ChatTemplate::from_source(option, tokens)
                     : text::ChatTemplate::from_file(option, tokens);
  } catch (const Error& error) {
    fail("--chat-template: {}", error.what());
  }
}

// The tokenizer's own errors name no field.
std::vector<TokenId> blaming(const char* field, const auto& encode) {
  try {
    return encode();
  } catch (const RequestError&) {
    throw;
  } catch (const Error& error) {
    throw RequestError(field, error.what());
  }
}

// transformers' tokenizers leave it to the template, but its processors add it. So does llama.cpp,
// and some exporters of GGUF files rely on that and delete it from the template.
bool chats_get_a_bos(const ModelSpec& model) {
  if (model.vision || formats::gguf::find_metadata(model.files)) return true;
  try {
    return formats::find_tower_files(model.files, model.config).has_value();
  } catch (const Error&) {
    return true;  // It has a tower, though none that can be read.
  }
}

text::SpecialTexts special_texts(const text::Tokenizer& tokenizer, std::span<const TokenId> ends) {
  text::SpecialTexts texts;
  for (const auto& [token, id] : tokenizer.added_tokens()) {
    if (std::ranges::count(ends, id) > 0) {
      texts.ends.push_back(token.text);
    } else if (tokenizer.is_special(id)) {
      texts.all.push_back(token.text);
    }
  }
  return texts;
}

}  // namespace

TextProcessor::TextProcessor(const ModelSpec& model, const EngineConfig& config)
    : vocabulary_(model.hparams.vocabulary),
      max_context_(model.hparams.max_context),
      tokenizer_(served_tokenizer(model, config)),
      chat_template_(config.chat_template.empty()
                         ? served_chat_template(model, config, tokenizer_)
                         : given_template(config.chat_template, tokenizer_.named_tokens())),
      why_no_images_(model.why_no_images),
      defaults_(served_defaults(model, config, tokenizer_)) {
  apply_request_defaults(config.request_defaults, chat_template_ ? &*chat_template_ : nullptr,
                         defaults_);
  if (model.vision) image_prompts_.emplace(model, tokenizer_);
  if (!chat_template_) return;
  if (chat_template_->sources().find("strftime_now") != std::string::npos) {
    clock_ = std::make_shared<text::ChatClock>();
  }
  wants_breakpoints_ =
      model.program.cache.is_recurrent() && config.prefix_cache_mode == PrefixCacheMode::radix;

  answer_syntax_ =
      text::learn_syntax(*chat_template_, special_texts(tokenizer_, defaults_.end_ids));
  control_tokens_.emplace(tokenizer_, *chat_template_, defaults_.end_ids,
                          image_prompts_ ? image_prompts_->control_text() : "");
  if (!tokenizer_.prefix_ids().empty() && chats_get_a_bos(model)) {
    chat_bos_ = tokenizer_.prefix_ids().front();
  }
}

void TextProcessor::check_ids(std::span<const TokenId> ids, const char* field) const {
  for (const TokenId id : ids) {
    if (id < 0 || id >= vocabulary_) {
      reject(field, "{} has the token id {}, but the model's ids run from 0 to {}.", field, id,
             vocabulary_ - 1);
    }
  }
}

std::string TextProcessor::decode(std::span<const TokenId> tokens, bool skip_special_tokens) const {
  check_ids(tokens, "tokens");
  // A few bytes of ids can stand for much text, which is then copied into a reply.
  constexpr size_t kTextCopies = 4;
  for (const TokenId token : tokens) {
    WorkingMemory::take(kTextCopies * tokenizer_.token_bytes(token).size());
  }
  return tokenizer_.decode(tokens, skip_special_tokens);
}

// Encoding takes about 20 times a text's size, so a long one is first judged by ever longer parts
// of its start. The factor of two is far more than cutting a text can add to its tokens.
void TextProcessor::prepare_to_encode(std::string_view text, const char* field,
                                      std::optional<int> max_tokens) const {
  constexpr size_t kMemoryPerByte = 20;
  constexpr std::int64_t kProbeBytesPerToken = 16;
  constexpr std::int64_t kMaxFirstProbe = kMiB / 2;
  const int limit = max_tokens.value_or(max_context_);
  size_t bytes = max_tokens ? std::clamp(limit * kProbeBytesPerToken, 16 * kKiB, kMaxFirstProbe)
                            : kMaxFirstProbe;
  for (; 2 * bytes < text.size(); bytes *= 2) {
    WorkingMemory::take_briefly(kMemoryPerByte * bytes);
    const size_t tokens = tokenizer_.encode(text.substr(0, bytes), false).size();
    if (tokens / 2 > static_cast<size_t>(limit)) {
      reject_as_too_long(field, limit,
                         "but the first {} of this {} text already make {}. Shorten it.",
                         format_bytes(bytes), format_bytes(std::ssize(text)), tokens);
    }
  }
  WorkingMemory::take_briefly(kMemoryPerByte * text.size());
}

std::vector<TokenId> TextProcessor::encode(std::string_view text, bool add_special_tokens,
                                           const char* field, std::optional<int> max_tokens) const {
  return blaming(field, [&] {
    prepare_to_encode(text, field, max_tokens);
    return tokenizer_.encode(text, add_special_tokens);
  });
}

std::vector<TokenId> TextProcessor::chat_prompt(const Conversation& conversation,
                                                std::optional<int> max_tokens) const {
  Request request = request_for(conversation, max_tokens, /*wants_breakpoints=*/false);
  if (image_prompts_) return image_prompts_->spelled_tokens(std::move(request));
  return std::move(request.prompt);
}

Request TextProcessor::chat_request(const Conversation& conversation,
                                    std::optional<int> max_tokens) const {
  return request_for(conversation, max_tokens, wants_breakpoints_);
}

void TextProcessor::check_sees(const std::string& field) const {
  if (!image_prompts_) reject(field, "{} is an image. {}", field, why_no_images_);
}

Request TextProcessor::request_for(const Conversation& conversation, std::optional<int> max_tokens,
                                   bool wants_breakpoints) const {
  std::vector<Image> images;
  for (const Message& message : conversation.messages) {
    for (const MessageImage& each : message.images) images.push_back(each.image);
  }
  if (!images.empty()) check_sees(images[0].field());
  const text::ChatClock::Time now = time_for(conversation);
  const auto expanded = [&](const Conversation& of) {
    text::MarkedText rendered = render(of, now);
    if (!images.empty()) return image_prompts_->expand(rendered, images);
    ImagePrompts::Expanded whole;
    whole.segments[0] = std::move(rendered);
    return whole;
  };
  const auto encode_segment = [&](const text::MarkedText& segment) {
    return blaming("messages", [&] {
      prepare_to_encode(segment.text(), "messages", max_tokens);
      return tokenizer_.encode_chat(segment, *control_tokens_);
    });
  };
  const ImagePrompts::Expanded prompt = expanded(conversation);
  Request request{.prompt = images.empty() ? encode_segment(prompt.segments[0])
                                           : image_prompts_->encode(prompt, encode_segment),
                  .starts_new_text = !conversation.continue_final_message};
  std::vector<TokenId>& ids = request.prompt;
  if (chat_bos_ && (ids.empty() || ids.front() != *chat_bos_)) ids.insert(ids.begin(), *chat_bos_);
  if (wants_breakpoints) {
    const std::string whole = prompt.joined();
    WorkingMemory::take_briefly(4 * whole.size());
    request.cache_breakpoints = breakpoints_for_next_turn(
        conversation, whole, ids, tokenizer_,
        [&](const Conversation& next) { return expanded(next).joined(); });
  }
  if (!images.empty()) image_prompts_->fill_runs(request, prompt, images);
  return request;
}

Request TextProcessor::raw_request(std::string_view text, std::span<const Image> images,
                                   bool add_special_tokens, std::optional<int> max_tokens) const {
  if (images.empty()) return {.prompt = encode(text, add_special_tokens, "prompt", max_tokens)};
  check_sees(images[0].field());
  const text::ImageMarker& marker = image_prompts_->marker();
  text::MarkedText marked;
  if (text.find(marker.token) == text.npos) {
    for (size_t count = 0; count < images.size(); ++count) marked.append(marker.in_text);
  }
  marked.append(text);
  std::vector<size_t> order(images.size());
  std::iota(order.begin(), order.end(), 0);
  if (const size_t found = text::mark_images(marked, marker.token, order); found != order.size()) {
    reject("prompt", "The prompt has {} {} times, and the number of images is {}.", marker.token,
           found, order.size());
  }
  const ImagePrompts::Expanded prompt = image_prompts_->expand(marked, images);
  Request request{.prompt = image_prompts_->encode(prompt, [&](const text::MarkedText& segment) {
    return encode(segment.text(), std::exchange(add_special_tokens, false), "prompt", max_tokens);
  })};
  image_prompts_->fill_runs(request, prompt, images);
  return request;
}

void TextProcessor::append_image(const Image& image, Request& request) const {
  check_sees(image.field());
  Request alone = raw_request(trim(image_prompts_->marker().in_text), {&image, 1}, false);
  alone.images[0].start += static_cast<int>(request.prompt.size());
  request.images.push_back(alone.images[0]);
  request.prompt.insert(request.prompt.end(), alone.prompt.begin(), alone.prompt.end());
}

text::ChatClock::Time TextProcessor::time_for(const Conversation& conversation) const {
  const auto now = std::chrono::system_clock::now();
  return clock_ ? clock_->time_for(conversation, now) : now;
}

text::MarkedText TextProcessor::render(const Conversation& conversation,
                                       text::ChatClock::Time now) const {
  if (!chat_template_) {
    reject("messages",
           "This model has no chat template. Give one with --chat-template, or send a raw prompt "
           "instead.");
  }
  text::MarkedConversation marked = text::mark_authors(
      conversation, image_prompts_ ? image_prompts_->marker() : text::ImageMarker());
  marked.template_kwargs_json =
      with_default_kwargs(marked.template_kwargs_json, defaults_.template_kwargs_json);
  return chat_template_->render_marked(std::move(marked), now, answer_syntax_.printer());
}

}  // namespace plait::engine
