#include "chat/random_id.h"

#include <cstdint>
#include <random>
#include <string_view>

namespace plait::chat {

// A stored response is read by its id, so no id may tell of the next.
std::string random_id(size_t length) {
  constexpr std::string_view kAlphabet =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  constexpr size_t kCharactersPerDraw = 5;
  thread_local std::random_device device;
  std::string id(length, '0');
  std::uint32_t bits = 0;
  for (size_t at = 0; at < length; ++at, bits /= kAlphabet.size()) {
    if (at % kCharactersPerDraw == 0) bits = device();
    id[at] = kAlphabet[bits % kAlphabet.size()];
  }
  return id;
}

}  // namespace plait::chat
