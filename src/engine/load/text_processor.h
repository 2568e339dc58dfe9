// How a model reads and writes: its tokenizer, chat template, end ids and sampling defaults.
#pragma once
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/load/generation_defaults.h"
#include "engine/load/image_prompt.h"
#include "engine/load/model_spec.h"
#include "plait/chat.h"
#include "text/chat_clock.h"
#include "text/chat_template.h"
#include "text/control_tokens.h"
#include "text/syntax/answer_syntax.h"
#include "text/tokenizer.h"

namespace plait::engine {

// Any thread may use it. A bad request gets a RequestError.
class TextProcessor {
 public:
  TextProcessor(const ModelSpec& model, const EngineConfig& config);

  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  const GenerationDefaults& defaults() const { return defaults_; }
  const std::optional<text::ChatTemplate>& chat_template() const { return chat_template_; }
  const text::AnswerSyntax& answer_syntax() const { return answer_syntax_; }
  const std::optional<ImagePrompts>& image_prompts() const { return image_prompts_; }
  int vocabulary() const { return vocabulary_; }  // The tokenizer may have fewer ids.
  int usable_ids() const { return std::min(vocabulary_, tokenizer_.size()); }

  void check_ids(std::span<const TokenId> ids, const char* field) const;
  std::string decode(std::span<const TokenId> tokens, bool skip_special_tokens) const;
  // These two give up on a text as soon as it is surely past `max_tokens`. Without that, they count
  // any text up to 1 MiB to its end.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens, const char* field,
                              std::optional<int> max_tokens = {}) const;
  // It has the placeholders of any images, and so is only for counting or showing those.
  std::vector<TokenId> chat_prompt(const Conversation& conversation,
                                   std::optional<int> max_tokens = {}) const;
  Request chat_request(const Conversation& conversation, std::optional<int> max_tokens = {}) const;

  // A prompt that goes through no template. Its images take the places of the model's image token
  // in the text, or come first if it has none.
  Request raw_request(std::string_view text, std::span<const Image> images, bool add_special_tokens,
                      std::optional<int> max_tokens = {}) const;
  void append_image(const Image& image, Request& request) const;  // With the markers around it.
  void check_sees(const std::string& field) const;                // `field` names an image.

 private:
  Request request_for(const Conversation& conversation, std::optional<int> max_tokens,
                      bool wants_breakpoints) const;
  text::MarkedText render(const Conversation& conversation, text::ChatClock::Time now) const;
  text::ChatClock::Time time_for(const Conversation& conversation) const;

  // Refuses a text that is far too long, and charges the memory that encoding it will take.
  void prepare_to_encode(std::string_view text, const char* field,
                         std::optional<int> max_tokens) const;

  int vocabulary_;
  int max_context_;
  text::Tokenizer tokenizer_;
  std::optional<text::ChatTemplate> chat_template_;
  std::optional<ImagePrompts> image_prompts_;  // They exist if the model sees.
  std::string why_no_images_;
  text::AnswerSyntax answer_syntax_ = text::default_syntax();
  GenerationDefaults defaults_;
  std::optional<text::ControlTokens> control_tokens_;  // They exist if the template does.
  std::optional<TokenId> chat_bos_;  // Every chat prompt gets it, unless the template wrote it.
  std::shared_ptr<text::ChatClock> clock_;  // Only a template that prints the time has one.
  bool wants_breakpoints_ = false;
};

}  // namespace plait::engine
