#include "text/percent_encoding.h"

#include <curl/curl.h>

#include <memory>
#include <new>

namespace plait::text {

std::string percent_decode(std::string_view text) {
  if (text.empty()) return {};  // curl takes a length of 0 to mean a C string.
  int length = 0;
  const std::unique_ptr<char, decltype(&curl_free)> decoded(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &length), curl_free);
  if (!decoded) throw std::bad_alloc();
  return {decoded.get(), static_cast<size_t>(length)};
}

}  // namespace plait::text
