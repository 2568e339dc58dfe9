// libFuzzer's entry point. The variable PLAIT_FUZZ_TARGET says which target it runs.
#include <cstdint>
#include <cstdlib>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "targets.h"

namespace plait::fuzz {
namespace {

using Target = void (*)(std::string_view input);

Target chosen_target() {
  const std::map<std::string_view, Target> targets = {{"safetensors", safetensors},
                                                      {"gguf", gguf},
                                                      {"tower", tower},
                                                      {"logits", logits},
                                                      {"mlc", mlc},
                                                      {"pickle", pickle},
                                                      {"image", picture},
                                                      {"tokenizer", tokenizer},
                                                      {"jinja", jinja},
                                                      {"request", request},
                                                      {"agent", agent},
                                                      {"media", media},
                                                      {"answer", answer},
                                                      {"http", http},
                                                      {"hub", hub},
                                                      {"prefixes", prefixes},
                                                      {"grammar", constraint}};
  const char* name = std::getenv("PLAIT_FUZZ_TARGET");
  if (name == nullptr || !targets.contains(name)) fail("PLAIT_FUZZ_TARGET must name a target.");
  log::set_level(log::Level::off);
  return targets.at(name);
}

}  // namespace
}  // namespace plait::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto target = plait::fuzz::chosen_target();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
