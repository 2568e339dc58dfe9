// Makes std::filesystem::path take narrow text as UTF-8. That of GCC 12.2 gives UTF-8, but takes
// each byte for a character, through a codecvt facet. The linker puts this in place of the facet's
// do_in().
#include <algorithm>
#include <cwchar>
#include <locale>

#include "base/windows/win32.h"

namespace plait {

std::codecvt_base::result decode_path(
    const void* facet, std::mbstate_t& state, const char* from, const char* from_end,
    const char*& from_next, wchar_t* to, wchar_t* to_end,
    wchar_t*& to_next) asm("__wrap__ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_");

std::codecvt_base::result decode_path(const void* /*facet*/, std::mbstate_t& /*state*/,
                                      const char* from, const char* from_end,
                                      const char*& from_next, wchar_t* to, wchar_t* to_end,
                                      wchar_t*& to_next) {
  const std::wstring wide = to_wide({from, from_end});
  const bool fits = std::ssize(wide) <= to_end - to;
  from_next = fits ? from_end : from;
  to_next = fits ? std::ranges::copy(wide, to).out : to;
  return fits ? std::codecvt_base::ok : std::codecvt_base::partial;
}

}  // namespace plait
