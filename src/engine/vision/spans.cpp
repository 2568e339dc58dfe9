#include "engine/vision/spans.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "engine/load/vision.h"
#include "engine/plan/tower.h"

namespace plait::engine {
namespace {

void add_runs(const Request& request, int index, const VisionSpec& vision,
              std::vector<kv::ImageRun>& runs) {
  const ImageSpan& span = request.images[index];
  const image::Layout layout = layout_of(vision, span.image);
  const TokenId placeholder = vision.tokens.placeholder;
  const auto end = request.prompt.begin() + span.start + span.length;
  auto next = request.prompt.begin() + span.start;
  if (const auto count = std::count(next, end, placeholder); count != layout.tokens) {
    reject("images",
           "images[{}] has {} placeholder tokens (id {}), but an image of {}x{} pixels takes {}. "
           "Make the request with chat_request().",
           index, count, placeholder, span.image.width(), span.image.height(), layout.tokens);
  }
  const bool has_grid = vision.tokens.positions == models::ImageTokens::Positions::grid;
  int row = 0;
  for (const image::Piece& piece : layout.pieces) {
    if (piece.tokens == 0) continue;
    next = std::find(next, end, placeholder);
    if (std::count(next, next + piece.tokens, placeholder) != piece.tokens) {
      reject("images", "images[{}] has other tokens within a run of {} placeholder tokens.", index,
             piece.tokens);
    }
    runs.push_back({.start = static_cast<int>(next - request.prompt.begin()),
                    .length = piece.tokens,
                    .hash = span.image.hash(),
                    .first_row = row,
                    .is_two_way = vision.has_two_way_runs(),
                    .columns = has_grid ? piece.grid.width : 0,
                    .image = index});
    next += piece.tokens;
    row += piece.tokens;
  }
}

size_t decoding_charge_of(const Image& given, const VisionSpec& vision,
                          const MemoryLedger& ledger) {
  const std::int64_t peak = image::memory_of(vision.processor, image::probe(given.bytes())).peak;
  const std::int64_t planned = planned_decoding_bytes(vision);
  const std::int64_t most =
      planned + static_cast<std::int64_t>(ledger.max_charge(MemoryUse::pixels));
  if (peak > most) {
    reject(
        given.field(),
        "{}: decoding its {}x{} pixels needs {} of memory, and the memory plan leaves {}. Send a "
        "smaller image or a JPEG file that is not progressive, or raise --memory-limit.",
        given.field(), given.width(), given.height(), format_bytes(peak), format_bytes(most));
  }
  return static_cast<size_t>(std::max<std::int64_t>(peak - planned, 0));
}

}  // namespace

image::Layout layout_of(const VisionSpec& vision, const Image& given) {
  try {
    return image::lay_out(vision.processor, {given.width(), given.height()});
  } catch (const Error& error) {
    reject(given.field(), "{}: {}.", given.field(), error.what());
  }
}

RequestImages read_image_spans(const Request& request, const ModelSpec& model, int max_images,
                               const MemoryLedger& ledger) {
  RequestImages read;
  if (request.images.empty()) return read;
  if (!model.vision) {
    const std::string& field = request.images.front().image.field();
    reject(field, "{} is an image. {}", field, model.why_no_images);
  }
  if (std::ssize(request.images) > max_images) {
    reject(request.images[max_images].image.field(),
           "The request has {} images, and may have at most {}. Send fewer, or raise --max-images.",
           request.images.size(), max_images);
  }
  std::int64_t end = 0;
  for (int index = 0; index < std::ssize(request.images); ++index) {
    const ImageSpan& span = request.images[index];
    const std::int64_t own_end = std::int64_t{span.start} + span.length;
    if (span.start < end || span.length < 0 || own_end > std::ssize(request.prompt)) {
      reject("images",
             "images[{}] spans the tokens from {} to {}, but must lie between {} and {}: in the "
             "prompt, and after any earlier span.",
             index, span.start, own_end, end, request.prompt.size());
    }
    end = own_end;
    add_runs(request, index, *model.vision, read.runs);
    read.images.push_back({span.image, decoding_charge_of(span.image, *model.vision, ledger)});
  }
  return read;
}

}  // namespace plait::engine
