#include "api/media/image_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "api/media/fetches.h"
#include "api/media/sources.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/strings.h"
#include "chat/prepare.h"

namespace plait::api {
namespace {

// No base64 has a colon.
bool is_to_fetch(std::string_view source) {
  constexpr size_t kMaxSchemeBytes = 16;
  return source.substr(0, kMaxSchemeBytes).find(':') != source.npos &&
         !starts_ignoring_case(source, "data:");
}

// Most paths are base64 too, though a JPEG's is the only image's that starts with a slash.
bool looks_like_path(std::string_view source) {
  constexpr size_t kMaxPathBytes = 4096;
  return source.size() < kMaxPathBytes && !starts_ignoring_case(source, "data:") &&
         ((source.starts_with('/') && !source.starts_with("/9j/")) ||
          source.find_first_of(".\\") != source.npos);
}

}  // namespace

std::optional<Image> ImageReader::read(const Field& part, const Field& source) {
  const std::string& field = fields_.emplace_back(part.path());
  if (first_fault_) return std::nullopt;
  try {
    const std::string_view text = trim(source.view());
    body_bytes_ += text.size();
    if (is_to_fetch(text)) {
      Fetches none;
      std::optional<Image> image = (fetches_ ? *fetches_ : none).find(std::string(text), field);
      is_pending_ |= !image;
      return image;
    }
    if (looks_like_path(text)) {
      fail(
          "it looks like a path. Send a data URL, or with --allowed-local-media-path, "
          "file:///PATH");
    }
    return Image(decode_inline_image(text), field);
  } catch (const RequestError&) {
    first_fault_ = std::current_exception();
  } catch (const Error& error) {
    first_fault_ =
        std::make_exception_ptr(RequestError(field, fmt::format("{}: {}.", field, error.what())));
  }
  return std::nullopt;
}

void ImageReader::add(const Field& part, const Field& source, Message& message) {
  if (!message.content) message.content.emplace();
  if (std::optional<Image> image = read(part, source)) {
    message.images.push_back({std::move(*image), message.content->size()});
  }
}

void ImageReader::finish(const Engine& engine) const {
  for (size_t index = 0; index < fields_.size(); ++index) {
    chat::check_takes_image(engine, index, fields_[index]);
  }
  if (first_fault_) std::rethrow_exception(first_fault_);
  if (is_pending_) throw FetchesPending();
}

void check_detail(const Field& detail) {
  constexpr std::array<std::string_view, 4> kDetails = {"auto", "low", "high", "original"};
  if (detail && std::ranges::count(kDetails, detail.view()) == 0) {
    detail.reject_as_not(R"("auto", "low", "high" or "original")");
  }
}

}  // namespace plait::api
