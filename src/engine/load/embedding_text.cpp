#include "engine/load/embedding_text.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "engine/load/pair_encoder.h"

namespace plait::engine {
namespace {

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
  if (settings.reranks()) {
    const PairEncoder usable(model, processor, model.hparams.max_context);
    return;
  }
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

EmbeddingText::EmbeddingText(const formats::EmbeddingSettings& settings,
                             const TextProcessor& processor, int longest_input,
                             const std::optional<std::string>& prompt_name)
    : settings_(settings),
      processor_(processor),
      longest_input_(longest_input),
      prompt_(settings.prompt) {
  if (!prompt_name) return;
  const auto found = settings.prompts.find(*prompt_name);
  if (found == settings.prompts.end()) {
    std::string names;
    for (const auto& entry : settings.prompts) names += (names.empty() ? "" : ", ") + entry.first;
    reject("prompt_name", "This model has no prompt of that name. It has {}.",
           names.empty() ? "none" : names);
  }
  prompt_ = found->second;
  if (settings.pools_prompts || prompt_.empty()) return;
  reject("prompt_name", "This model leaves prompts out of its pooling, which plait cannot do.");
}

std::vector<TokenId> EmbeddingText::tokenize(std::string_view text,
                                             std::optional<int> max_tokens) const {
  if (text.empty()) reject("input", "An input is an empty string. It needs some text.");
  if (!uses_chat_template(settings_, processor_)) {
    return processor_.encode(prompt_ + utf8::repair(text), true, "input", max_tokens);
  }
  Conversation conversation{.template_kwargs_json = settings_.template_kwargs_json,
                            .add_generation_prompt = settings_.add_generation_prompt};
  if (!prompt_.empty()) conversation.messages.push_back({"system", prompt_});
  conversation.messages.push_back({"user", utf8::repair(text)});
  try {
    return processor_.chat_prompt(conversation, max_tokens);
  } catch (const RequestError& error) {
    throw RequestError("input", error.what(), error.code());
  }
}

// Only as much of a long text is read as surely fills the input. Where it is cut, its tokens may
// differ, so that place is far past those that are kept.
std::vector<TokenId> EmbeddingText::truncated(std::string_view text,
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

void EmbeddingText::truncate(std::vector<TokenId>& ids, const Truncation& truncation) const {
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

}  // namespace plait::engine
