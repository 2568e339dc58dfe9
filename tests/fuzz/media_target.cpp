// The ways that a request gives an image. Nothing is fetched: URLs are only checked.
#include "api/media/sources.h"
#include "base/error.h"
#include "base/json.h"
#include "targets.h"

namespace plait::fuzz {

void media(std::string_view text) {
  const api::MediaRules rules{{"*.example.com", "example.org:81"}, PLAIT_FUZZ_MODEL};
  may_refuse([&] { api::decode_inline_image(text); });
  may_refuse([&] { api::check_web_url(std::string(text), rules); });
  may_refuse([&] { api::check_file_url("file:" + std::string(text), rules); });

  // Each "@" grows long enough to make a blob.
  std::string json;
  for (const char sign : text.substr(0, 128))
    json.append(sign == '@' ? 4096 : 1, sign == '@' ? 'A' : sign);
  const Json expected = Json::parse(json, nullptr, /*allow_exceptions=*/false);
  may_refuse([&] {
    const Json parsed = parse_json(json, "it");
    PLAIT_CHECK(expected.is_discarded() || parsed == expected);
  });
}

}  // namespace plait::fuzz
