#include "engine/load/mlc_chat.h"

#include "base/error.h"
#include "base/log.h"
#include "formats/mlc/conversation.h"
#include "formats/mlc/model.h"
#include "formats/packed/scheme.h"

namespace plait::engine {
namespace {

namespace mlc = formats::mlc;

bool has_id(const text::Tokenizer& tokenizer, TokenId id) {
  return id >= 0 && id < tokenizer.size();
}

// MLC fills in id 2 where a template has no end token, and that is often an ordinary one.
void add_stops(const mlc::Stops& stops, const text::Tokenizer& tokenizer,
               formats::GenerationConfig& defaults) {
  for (const TokenId id : stops.ids) {
    if (has_id(tokenizer, id) && tokenizer.is_special(id)) defaults.end_ids.push_back(id);
  }
  for (const std::string& stop : stops.texts) {
    const std::optional<TokenId> id = tokenizer.find(stop);
    if (id && tokenizer.is_special(*id)) {
      defaults.end_ids.push_back(*id);
    } else {
      defaults.stop.push_back(stop);
    }
  }
}

}  // namespace

void follow_mlc_chat_config(const ModelSpec& model, const text::Tokenizer& tokenizer,
                            std::optional<text::ChatTemplate>& chat_template,
                            formats::GenerationConfig& defaults) {
  if (!model.config.has(formats::packed::kMlcQuantization)) return;
  const auto path = model.files.find_optional(mlc::kChatConfig);
  if (!path) return;
  mlc::warn_of_unused_settings(*path);
  add_stops(mlc::read_stops(*path), tokenizer, defaults);
  if (chat_template)
    return log::info("Chats follow a Jinja template, in place of MLC's conv_template.");

  const auto source = mlc::make_chat_template(*path, [&](TokenId id) {
    if (has_id(tokenizer, id)) return std::string(tokenizer.token_bytes(id));
    fail("{}: system_prefix_token_ids has {}, which is not a token.", path->string(), id);
  });
  chat_template = text::ChatTemplate::find(source, std::nullopt, tokenizer.named_tokens());
}

}  // namespace plait::engine
