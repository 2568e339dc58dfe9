#include "engine/load/mlc_chat.h"

#include "base/error.h"
#include "formats/mlc/conversation.h"
#include "formats/mlc/model.h"

namespace plait::engine {

namespace mlc = formats::mlc;

void add_mlc_stops(const ModelSpec& model, formats::GenerationConfig& generation) {
  const auto path = mlc::chat_config_of(model.files, model.config);
  if (!path) return;
  const mlc::Stops stops = mlc::read_stops(*path);
  // MLC fills in id 2 where a template has no end token, and that is often an ordinary token.
  for (const TokenId id : stops.ids) generation.doubtful_end_ids.push_back(id);
  for (const std::string& stop : stops.texts) generation.stop_strings.push_back(stop);
}

std::optional<text::ChatTemplate> find_mlc_chat_template(const ModelSpec& model,
                                                         const text::Tokenizer& tokenizer) {
  const auto path = mlc::chat_config_of(model.files, model.config);
  if (!path) return std::nullopt;
  const auto source = mlc::make_chat_template(*path, [&](TokenId id) {
    if (id >= 0 && id < tokenizer.size()) return std::string(tokenizer.token_bytes(id));
    fail("{}: system_prefix_token_ids has {}, which is not a token.", path->string(), id);
  });
  return text::ChatTemplate::find(source, std::nullopt, tokenizer.named_tokens());
}

}  // namespace plait::engine
