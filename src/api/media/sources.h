// The places that an image's bytes come from. Each function throws an Error whose message follows
// the name of a field, and quotes none of the bytes.
#pragma once
#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "api/media/rules.h"

namespace plait::api {

// Takes a data URL or bare base64, whatever media type it claims. Charges the WorkingMemory.
std::string decode_inline_image(std::string_view text);

struct FetchSink {
  std::function<void(size_t bytes)> expect;  // It hears the whole size first, if that is known.
  std::function<void(std::string_view bytes)> add;
  std::function<bool()> is_cancelled;
};

// The checks touch neither the network nor the file, and the other two make them again.
void check_web_url(const std::string& url, const MediaRules& rules);
void download(const std::string& url, const MediaRules& rules, std::chrono::milliseconds time,
              const FetchSink& sink);
void check_file_url(std::string_view url, const MediaRules& rules);
void read_local_file(std::string_view url, const MediaRules& rules, const FetchSink& sink);

}  // namespace plait::api
