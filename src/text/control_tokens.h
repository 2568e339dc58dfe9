// The added tokens that give a chat its structure, and who may spell them.
#pragma once
#include <span>
#include <string_view>
#include <vector>

#include "base/types.h"
#include "text/added_tokens.h"
#include "text/marked_text.h"

namespace plait::text {

class ChatTemplate;
class Tokenizer;

// Many vocabularies flag only some of their markers as special. So an added token is a control
// token if it is special, ends a reply, is spelled like <|this|>, or is a tag that the chat
// template or plait's own parsers use. Other added tokens, such as runs of spaces and HTML tags,
// are just text.
class ControlTokens {
 public:
  // So are the tags in `image_text`, which mark an image's parts, with any numbers in them.
  ControlTokens(const Tokenizer& tokenizer, const ChatTemplate& chat_template,
                std::span<const TokenId> end_ids, std::string_view image_text = {});

  const std::vector<bool>& by_id() const { return is_control_; }

  // The template may spell any of them, and a user none. An assistant message keeps its tags of
  // reasoning and tool calls, which the model wrote as those tokens. It gets no others, since a
  // model can be talked into spelling out a turn marker.
  bool allows(TokenId id, Author author) const {
    return !is_control_[id] || author == Author::chat_template ||
           (author == Author::assistant && is_reply_tag_[id]);
  }

  // Finds, in text that is not normalized yet, those that the tokenizer looks for afterwards.
  const AddedTokenFinder& normalized() const { return normalized_; }

 private:
  std::vector<bool> is_control_;
  std::vector<bool> is_reply_tag_;
  AddedTokenFinder normalized_;
};

}  // namespace plait::text
