#include "engine/load/image_prompt.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/memory_ledger.h"
#include "engine/load/vision.h"
#include "engine/vision/spans.h"
#include "formats/mlc/model.h"

namespace plait::engine {
namespace {

// It follows each family's own template or, where that takes no parts, its authors' prompts.
text::ImageMarker marker_of(const image::Processor& processor) {
  const image::Markers& markers = processor.markers;
  const std::string token = markers.image.empty() ? "<|image_1|>" : markers.image;
  if (std::holds_alternative<image::Qwen2Vl>(processor.family)) {
    return {token, "<|vision_start|>" + token + "<|vision_end|>"};
  }
  const bool has_own_line = std::holds_alternative<image::Llava>(processor.family) ||
                            std::holds_alternative<image::Phi3V>(processor.family);
  return {token, has_own_line ? token + '\n' : token};
}

}  // namespace

std::string ImagePrompts::Expanded::joined() const {
  std::string whole;
  for (const text::MarkedText& segment : segments) whole += segment.text();
  return whole;
}

ImagePrompts::ImagePrompts(const ModelSpec& model, const text::Tokenizer& tokenizer)
    : vision_(model.vision), marker_(marker_of(vision_->processor)) {
  for (const auto& [token, id] : tokenizer.added_tokens()) {
    if (token.text == vision_->processor.markers.placeholder) spelled_id_ = id;
  }
  // MLC and Phi-3-V's processor cut the text at each image, and the latter gives each part a BOS.
  const bool is_mlc = formats::mlc::chat_config_of(model.files, model.config).has_value();
  const bool is_phi = std::holds_alternative<image::Phi3V>(vision_->processor.family);
  cuts_at_runs_ = !spelled_id_ || is_mlc || is_phi;
  if (is_phi && !is_mlc) {
    after_each_run_.assign(tokenizer.prefix_ids().begin(), tokenizer.prefix_ids().end());
  }
}

std::string ImagePrompts::control_text() const {
  const image::Markers& markers = vision_->processor.markers;
  const bool has_tile_tags = std::holds_alternative<image::Idefics3>(vision_->processor.family);
  return marker_.in_text + markers.placeholder + markers.begin + markers.end + markers.row_end +
         markers.whole + (has_tile_tags ? "<row_1_col_1>" : "");
}

ImagePrompts::Expanded ImagePrompts::expand(const text::MarkedText& prompt,
                                            std::span<const Image> images) const {
  constexpr size_t kPieceBytes = 128;
  Expanded expanded;
  prompt.for_each_run([&](std::string_view run, text::Origin origin) {
    const std::optional<size_t> index = text::image_at(origin);
    if (!index) {
      expanded.segments.back().append(run, origin);
      return;
    }
    const image::Layout layout = layout_of(*vision_, images[*index]);
    WorkingMemory::take(kPieceBytes * layout.pieces.size());
    for (const image::Piece& piece : layout.pieces) {
      expanded.segments.back().append(piece.text);
      if (piece.tokens == 0) continue;
      expanded.runs.push_back({*index, piece.tokens});
      if (cuts_at_runs_) {
        expanded.segments.emplace_back();
      } else {
        expanded.segments.back().append(vision_->processor.markers.placeholder);
      }
    }
  });
  return expanded;
}

std::vector<TokenId> ImagePrompts::encode(const Expanded& prompt,
                                          const Encode& encode_segment) const {
  std::vector<TokenId> ids;
  for (const text::MarkedText& segment : prompt.segments) {
    if (&segment != &prompt.segments.front()) {
      ids.push_back(run_token());
      ids.insert(ids.end(), after_each_run_.begin(), after_each_run_.end());
    }
    const std::vector<TokenId> more = encode_segment(segment);
    ids.insert(ids.end(), more.begin(), more.end());
  }
  if (std::ranges::count(ids, run_token()) != std::ssize(prompt.runs)) {
    reject("prompt", "The prompt spells {}, which only an image may stand for.",
           vision_->processor.markers.placeholder);
  }
  return ids;
}

void ImagePrompts::fill_runs(Request& request, const Expanded& prompt,
                             std::span<const Image> images) const {
  const std::vector<TokenId> ids = std::exchange(request.prompt, {});
  const std::vector<int> breakpoints = request.cache_breakpoints;
  size_t total = ids.size();
  for (const Run& run : prompt.runs) total += run.tokens;
  WorkingMemory::take(total * sizeof(TokenId));
  request.prompt.reserve(total);

  auto run = prompt.runs.begin();
  for (int at = 0; at < std::ssize(ids); ++at) {
    const int start = static_cast<int>(request.prompt.size());
    for (size_t each = 0; each < breakpoints.size(); ++each) {
      if (breakpoints[each] == at) request.cache_breakpoints[each] = start;
    }
    if (ids[at] != run_token()) {
      request.prompt.push_back(ids[at]);
      continue;
    }
    if (run == prompt.runs.begin() || run[-1].image != run->image) {
      request.images.push_back({images[run->image], start});
    }
    request.prompt.insert(request.prompt.end(), run->tokens, vision_->tokens.placeholder);
    request.images.back().length = start + run->tokens - request.images.back().start;
    ++run;
  }
}

std::vector<TokenId> ImagePrompts::spelled_tokens(Request request) const {
  const TokenId given = vision_->tokens.placeholder;
  for (const ImageSpan& span : request.images) {
    std::ranges::replace(std::span(request.prompt).subspan(span.start, span.length), given,
                         spelled_id_.value_or(given));
  }
  return std::move(request.prompt);
}

TokenId ImagePrompts::placeholder() const { return vision_->tokens.placeholder; }

}  // namespace plait::engine
