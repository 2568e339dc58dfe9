#include "engine/load/text_processor.h"

#include "base/error.h"
#include "base/units.h"
#include "engine/load/text_files.h"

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

}  // namespace

TextProcessor::TextProcessor(const ModelSpec& model, const EngineConfig& config)
    : vocabulary_(model.hparams.vocabulary),
      max_context_(model.hparams.max_context),
      tokenizer_(served_tokenizer(model, config)),
      chat_template_(config.chat_template.empty()
                         ? served_chat_template(model, config, tokenizer_)
                         : given_template(config.chat_template, tokenizer_.named_tokens())),
      defaults_(served_defaults(model, config, tokenizer_)) {
  if (chat_template_) chat_syntax_ = text::probe_syntax(*chat_template_);
}

void TextProcessor::check_ids(std::span<const TokenId> ids, const char* field) const {
  for (const TokenId id : ids) {
    if (id < 0 || id >= vocabulary_) {
      reject(field, "{} has the token id {}, but the model's ids run from 0 to {}.", field, id,
             vocabulary_ - 1);
    }
  }
}

std::vector<TokenId> TextProcessor::encode(std::string_view text, bool add_special_tokens,
                                           const char* field) const {
  try {
    // Encoding takes about 20 times a text's size, so a huge one is first judged by its start. The
    // factor of two is far more than cutting a text can add to its tokens.
    for (size_t bytes = kMiB / 2; 2 * bytes < text.size(); bytes *= 2) {
      const size_t tokens = tokenizer_.encode(text.substr(0, bytes), false).size();
      if (tokens / 2 > static_cast<size_t>(max_context_)) {
        reject_as_too_long(field, max_context_,
                           "but the first {} of this {} text already make {}. Shorten it.",
                           format_bytes(bytes), format_bytes(std::ssize(text)), tokens);
      }
    }
    return tokenizer_.encode(text, add_special_tokens);
  } catch (const RequestError&) {
    throw;
  } catch (const Error& error) {
    throw RequestError(field, error.what());
  }
}

std::vector<TokenId> TextProcessor::chat_prompt(const Conversation& conversation) const {
  if (!chat_template_) {
    reject("messages",
           "This model has no chat template. Give one with --chat-template, or send a raw prompt "
           "instead.");
  }
  const std::string text =
      text::involves_tools(conversation)
          ? chat_template_->render(text::adapt_tools(conversation, chat_syntax_))
          : chat_template_->render(conversation);
  // A model that wants a BOS has a template that writes one.
  return encode(text, false, "messages");
}

}  // namespace plait::engine
