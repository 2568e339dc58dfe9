#include <utility>

#include "api/media/sources.h"
#include "base/ascii.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/memory_ledger.h"
#include "base/percent_encoding.h"
#include "base/strings.h"

namespace plait::api {

std::string decode_inline_image(std::string_view text) {
  const bool is_url = starts_ignoring_case(text, "data:");
  bool claims_base64 = true;
  if (is_url) {
    const size_t comma = text.find(',');
    if (comma == text.npos) fail("its data URL has no comma. Write data:image/png;base64,DATA");
    const std::string_view header = trim(text.substr(0, comma));
    claims_base64 = equal_ignoring_case(header.substr(header.rfind(';') + 1), "base64");
    text.remove_prefix(comma + 1);
  }
  std::string unescaped;
  if (is_url && text.find('%') != text.npos) {
    WorkingMemory::take(2 * text.size());
    text = unescaped = percent_decode(text);
  }
  WorkingMemory::take(text.size() / 4 * 3);
  if (std::optional<std::string> bytes = from_any_base64(text)) return std::move(*bytes);
  if (!claims_base64 && !unescaped.empty()) return unescaped;
  if (is_url) fail("what follows the comma of its data URL is not base64");
  fail("it is neither base64 nor a URL. Send data:image/png;base64,DATA");
}

}  // namespace plait::api
