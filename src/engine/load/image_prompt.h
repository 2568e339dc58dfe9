// Images in a prompt: each one's marker is expanded as the model's processor does it, and its
// placeholder tokens become a span.
#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/load/model_spec.h"
#include "plait/request.h"
#include "text/content_parts.h"
#include "text/tokenizer.h"

namespace plait::engine {

// Any thread may use it.
class ImagePrompts {
 public:
  // A run of placeholder tokens.
  struct Run {
    size_t image;
    int tokens;
  };

  // A prompt in which one token stands for each run, so that tokenizing it is quick.
  struct Expanded {
    // They are tokenized apart. There is one, unless a run's token cannot be spelled.
    std::vector<text::MarkedText> segments = {{}};
    std::vector<Run> runs;

    std::string joined() const;
  };
  using Encode = std::function<std::vector<TokenId>(const text::MarkedText& segment)>;

  ImagePrompts(const ModelSpec& model, const text::Tokenizer& tokenizer);  // The model must see.

  const text::ImageMarker& marker() const { return marker_; }
  std::string control_text() const;  // Has each kind of token that an image's text may.

  // The three steps from a text with the marks of `images` to a request. They throw RequestError.
  Expanded expand(const text::MarkedText& prompt, std::span<const Image> images) const;
  std::vector<TokenId> encode(const Expanded& prompt, const Encode& encode_segment) const;
  // Gives the request's runs their lengths, moves its breakpoints with them, and adds the spans.
  void fill_runs(Request& request, const Expanded& prompt, std::span<const Image> images) const;

  // The prompt as the processor gives it, whose placeholder may not be the one that the model gets.
  std::vector<TokenId> spelled_tokens(Request request) const;
  TokenId placeholder() const;

 private:
  // It stands for a run until fill_runs(), and has the bytes that Expanded::joined() has for one.
  TokenId run_token() const { return cuts_at_runs_ ? -1 : *spelled_id_; }

  std::shared_ptr<const VisionSpec> vision_;
  text::ImageMarker marker_;
  std::optional<TokenId> spelled_id_;  // The tokenizer's for the placeholder, if it has one.
  bool cuts_at_runs_ = false;          // The texts on each side are tokenized apart.
  std::vector<TokenId> after_each_run_;
};

}  // namespace plait::engine
