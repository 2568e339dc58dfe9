#include "api/openai/logprobs.h"

#include <algorithm>
#include <utility>

#include "api/token_logprobs.h"
#include "base/error.h"
#include "base/utf8.h"

namespace plait::api::openai {
namespace {

// Completions use tokens as keys, so those that are not whole characters must stay distinct.
std::string completion_spelling(std::string_view bytes) {
  if (utf8::is_valid(bytes)) return std::string(bytes);
  std::string spelling = "bytes:";
  for (const char byte : bytes) {
    spelling += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  }
  return spelling;
}

}  // namespace

Vocabulary Vocabulary::of(const Engine& engine) {
  return {.bytes = [&engine](TokenId token) { return engine.token_bytes(token); },
          .is_special =
              [&engine](TokenId token) {
                return engine.detokenize({&token, 1}, true) != engine.detokenize({&token, 1});
              }};
}

void LogprobsWriter::add_prompt(const Prompt& prompt, std::span<const Logprobs> logprobs) {
  PLAIT_CHECK(logprobs.size() + 1 == prompt.tokens.size());
  std::string_view rest = prompt.text;
  for (size_t index = 0; index < prompt.tokens.size(); ++index) {
    const std::string bytes = vocabulary_->bytes(prompt.tokens[index]);
    add_completion_entry(bytes, index == 0 ? nullptr : &logprobs[index - 1]);

    // A tokenizer may add a BOS or a leading space that the text does not have.
    size_t length = std::min(bytes.size(), rest.size());
    if (!rest.starts_with(bytes)) {
      if (vocabulary_->is_special(prompt.tokens[index])) {
        length = 0;
      } else if (bytes.starts_with(' ') && rest.starts_with(bytes.substr(1))) {
        length = bytes.size() - 1;
      }
    }
    advance(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  advance(rest);
}

void LogprobsWriter::add(const Logprobs& logprobs) {
  if (endpoint_ == Endpoint::chat) return add_chat_entry(logprobs);
  const std::string bytes = vocabulary_->bytes(logprobs.chosen.token);
  add_completion_entry(bytes, &logprobs);
  if (!vocabulary_->is_special(logprobs.chosen.token)) advance(bytes);
}

void LogprobsWriter::move_to(JsonWriter& json) {
  json.object([&] {
    if (endpoint_ == Endpoint::chat) {
      json.member("refusal", nullptr);
      json.member("content", std::exchange(tokens_, {}));
    } else {
      json.member("tokens", std::exchange(tokens_, {}));
      json.member("token_logprobs", std::exchange(token_logprobs_, {}));
      json.member("top_logprobs", std::exchange(top_logprobs_, {}));
      json.member("text_offset", std::exchange(text_offsets_, {}));
    }
  });
}

void LogprobsWriter::add_chat_entry(const Logprobs& logprobs) {
  JsonWriter json = tokens_.add();
  write_token_logprobs(json, logprobs, vocabulary_->bytes);
}

void LogprobsWriter::add_completion_entry(std::string_view bytes, const Logprobs* logprobs) {
  tokens_.add().value(completion_spelling(bytes));
  // After part of a character, a token either goes on with it or comes after its U+FFFD.
  const bool abandons_character =
      !partial_character_.empty() &&
      utf8::first_character(partial_character_ + std::string(bytes)).bytes ==
          static_cast<int>(partial_character_.size());
  text_offsets_.add().value(characters_ + (abandons_character ? 1 : 0));
  if (!logprobs) {
    token_logprobs_.add().value(nullptr);
    top_logprobs_.add().value(nullptr);
    return;
  }
  token_logprobs_.add().value(logprobs->chosen.logprob);

  // The chosen token is always listed. If two tokens have one spelling, the likelier one is kept.
  JsonWriter json = top_logprobs_.add();
  std::vector<std::string> listed;
  const auto list = [&](const TokenLogprob& entry) {
    std::string spelling = completion_spelling(vocabulary_->bytes(entry.token));
    if (std::ranges::count(listed, spelling) > 0) return;
    json.member(spelling, entry.logprob);
    listed.push_back(std::move(spelling));
  };
  json.object([&] {
    std::ranges::for_each(logprobs->top, list);
    list(logprobs->chosen);
  });
}

void LogprobsWriter::advance(std::string_view text) {
  partial_character_ += text;
  std::string_view rest = partial_character_;
  for (; !rest.empty(); ++characters_) {
    const utf8::Character character = utf8::first_character(rest);
    if (character.status == utf8::Character::Status::truncated) break;
    rest.remove_prefix(character.bytes);
  }
  partial_character_.erase(0, partial_character_.size() - rest.size());
}

}  // namespace plait::api::openai
